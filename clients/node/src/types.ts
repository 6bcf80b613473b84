/** Amounts by a limit's name or unit: dollars for a limit in money, and otherwise rounded up. */
export type Cost = Record<string, number>;

/** A caller whom the app has authenticated itself. */
export interface Attributes {
  tenant?: string | undefined;
  user?: string | undefined;
  /** The key's id, which is stored and logged. Never give the secret. */
  key?: string | undefined;
  plan?: string | undefined;
  [name: `attr.${string}`]: string | undefined;
}

/** A caller's standing under one limit. A secondary or uncounted limit has only its name. */
export interface Limit {
  name: string;
  limit?: number;
  remaining?: number;
  /** Seconds from the decision. */
  reset?: number;
  currency?: string;
}

/** What a handler is told of an admitted request, and how it reports the true cost. */
export interface Admission {
  /** False if Weir was down, and `whenDown: "allow"` let the request in. Nothing is then known of the caller. */
  readonly checked: boolean;
  readonly tenant: string | undefined;
  readonly user: string | undefined;
  /** The key's id. */
  readonly key: string | undefined;
  readonly plan: string | undefined;
  /** Each `attr.NAME` of the caller, by NAME. */
  readonly attributes: Readonly<Record<string, string>>;
  readonly limits: readonly Limit[];
  /** Sets the true cost, as in `{ tokens: 312 }`. Call it before the response ends. */
  setCost(cost: Cost): void;
  /**
   * For `cost: llm`, gives the provider's `usage` or `usageMetadata` as it is. Call it before the response ends, and in
   * a stream for each event: the last value of each field counts.
   */
  setUsage(usage: object | null | undefined): void;
}

/** A function of the framework's request. What it throws goes to the framework's error handler. */
export type PerRequest<Request, Value> = (request: Request) => Value | undefined | Promise<Value | undefined>;

/** The options that all three middlewares take. */
export interface Options<Request> {
  /** Where the decision service is. The default is `WEIR_URL`, or else http://127.0.0.1:8080. */
  url?: string | undefined;
  /** Weir's token. The default is `WEIR_TOKEN`. */
  token?: string | undefined;
  /** Milliseconds to wait for Weir's answer. The default is 2,000. */
  timeout?: number | undefined;
  /** Milliseconds for which a request keeps its slots and can be settled, up to an hour. The default is 60,000. */
  hold?: number | undefined;
  /** What a request gets while Weir is down: 503 with "refuse", the default, or the handler with "allow". */
  whenDown?: "refuse" | "allow" | undefined;
  /** Is told of each check or settlement that fails. The default logs each kind at most once in 10 seconds. */
  onError?: ((error: Error) => unknown) | undefined;
  /** Names the caller, in place of the policy's identity sources. */
  attributes?: PerRequest<Request, Attributes> | undefined;
  /** Gives what the request is charged up front. */
  cost?: PerRequest<Request, Cost> | undefined;
}

/** What a middleware has besides being one. */
export interface Closable {
  /** Waits for the settlements in flight, and closes the connections. Call it once the server has stopped. */
  close(): Promise<void>;
}
