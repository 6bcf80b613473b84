// What the three middlewares share. Each describes its request, and acts on the verdict.

import type { IncomingHttpHeaders, ServerResponse } from "node:http";

import { admission, type Allowed, type Reported } from "./admission.js";
import { type Body, BodyGoneError, maxBodyBytes } from "./body.js";
import { type Answer, Connection, DownError } from "./connection.js";
import { Ending } from "./ending.js";
import { asSent, decisionIn, type Header, keepHeaders, quotaHeaders, refusalHeaders } from "./headers.js";
import { quietLog } from "./log.js";
import { misconfigured, type Refusal, tooLarge, unavailable } from "./refusal.js";
import { Settler } from "./settler.js";
import type { Admission, Cost, Options } from "./types.js";

const checkPath = "/v1/check";
const hourMs = 3_600_000;
const weirsHoldMs = 60_000; // when a check names none

/** A request and its response, as a framework sees them. */
export interface Exchange {
  method: string;
  path: string;
  host: string | undefined;
  ip: string | undefined;
  headers: IncomingHttpHeaders;
  hasBody: boolean;
  /** Is called only if a limit needs the body. It returns undefined if the caller hangs up. */
  readBody: () => Promise<Body | undefined>;
  response: ServerResponse | undefined;
  responseHeader: (name: string) => number | string | string[] | null | undefined;
}

export interface Admitted {
  outcome: "admitted";
  admission: Admission;
  headers: Header[];
  ending: Ending;
}

/** The caller hung up before the handler's turn, so the handler is not run. */
const gone = { outcome: "gone" } as const;

export type Verdict = Admitted | Refusal | typeof gone;

export class Client<Request extends object> {
  readonly #options: Options<Request>;
  readonly #timeoutMs: number;
  readonly #holdMs: number;
  readonly #onError: (error: Error) => unknown;
  readonly #connection: Connection;
  readonly #settler: Settler;
  readonly #admitted = new WeakSet<Request>();
  /** Requests whose callers have hung up, and whose handlers are still at work. */
  readonly #abandoned = new Set<Ending>();

  constructor(options: Options<Request>) {
    if (![undefined, "refuse", "allow"].includes(options.whenDown)) {
      throw new TypeError('weir-limit: whenDown must be "refuse" or "allow"');
    }
    this.#options = options;
    this.#timeoutMs = milliseconds("timeout", options.timeout ?? 2000);
    this.#holdMs = milliseconds("hold", options.hold ?? weirsHoldMs);
    this.#onError = options.onError ?? quietLog();
    const { WEIR_URL: url, WEIR_TOKEN: token } = process.env;
    const address = options.url ?? (url || "http://127.0.0.1:8080");
    this.#connection = new Connection(address, (options.token ?? token)?.trim());
    this.#settler = new Settler(this.#connection, this.#timeoutMs, this.#report);
  }

  /** Reports whether the request has passed already, as when two routers share one middleware. */
  hasAdmitted(request: Request): boolean {
    return this.#admitted.has(request);
  }

  /** Asks Weir about a request. If it is admitted, it is settled when it ends. */
  async decide(request: Request, exchange: Exchange): Promise<Verdict> {
    const ending = new Ending(exchange.response);
    const check = {
      method: exchange.method,
      path: exchange.path,
      host: exchange.host,
      ip: exchange.ip,
      headers: asSent(exchange.headers),
      attributes: this.#options.attributes && (await this.#options.attributes(request)),
      cost: this.#options.cost && forJSON(await this.#options.cost(request)),
      hold: this.#options.hold && `${this.#holdMs}ms`,
      has_body: exchange.hasBody,
      caller_waits: true,
    };
    await this.#settler.earlier(exchange.ip);
    // A closed socket has no address, and would be charged to all callers who have none.
    if (ending.gone) return gone;
    let answer: Answer | Refusal | typeof gone;
    try {
      answer = await this.#ask(check, this.#timeoutMs);
    } catch (error) {
      const refusal = this.#refusalFor(error);
      if (refusal !== unavailable || this.#options.whenDown !== "allow") return refusal;
      this.#admitted.add(request);
      return { outcome: "admitted", admission: admission(undefined, {}), headers: [], ending };
    }
    if (decisionIn(answer.rawHeaders) === "body-needed") answer = await this.#askWithBody(check, exchange);
    if ("outcome" in answer) return answer;
    if (decisionIn(answer.rawHeaders) !== "allowed") {
      const headers = refusalHeaders(answer.rawHeaders);
      return { outcome: "refused", status: answer.status, headers, body: answer.body };
    }
    this.#admitted.add(request);
    return this.#admit(answer, exchange, ending);
  }

  async close(): Promise<void> {
    for (const ending of this.#abandoned) ending.end();
    await this.#settler.drain();
    this.#connection.close();
  }

  /** Returns an answer that is about the caller, and throws for any other. */
  async #ask(check: object, timeoutMs: number): Promise<Answer> {
    const answer = await this.#connection.post(checkPath, JSON.stringify(check), timeoutMs);
    if (decisionIn(answer.rawHeaders) === undefined) throw this.#connection.errorFor(checkPath, answer);
    return answer;
  }

  /** Weir has just answered, so a failure here may be the body's doing. It refuses, whatever whenDown says. */
  async #askWithBody(check: { headers: object }, exchange: Exchange): Promise<Answer | Refusal | typeof gone> {
    if (Number(exchange.headers["content-length"]) > maxBodyBytes) return tooLarge;
    let body: Body | undefined;
    try {
      body = await exchange.readBody();
    } catch (error) {
      if (error instanceof BodyGoneError) return this.#refusalFor(error);
      throw error;
    }
    if (!body) return gone;
    if (body.bytes.length > maxBodyBytes) return tooLarge;
    const headers =
      body.contentType === undefined
        ? check.headers
        : { ...check.headers, "content-type": body.contentType, "content-encoding": undefined };
    // Weir may count the tokens of all of it, so each MiB gets a second more.
    const timeoutMs = this.#timeoutMs + Math.floor((body.bytes.length / (1 << 20)) * 1000);
    const withBody = { ...check, headers, has_body: false, body_base64: body.bytes.toString("base64") };
    return this.#ask(withBody, timeoutMs).catch((error: unknown) => this.#refusalFor(error));
  }

  async #admit(answer: Answer, exchange: Exchange, ending: Ending): Promise<Verdict> {
    const allowed = JSON.parse(answer.body.toString()) as Allowed;
    const reported: Reported = { onReport: ending.atWork };
    if (allowed.delay_ms && !ending.gone) await ending.sleep(allowed.delay_ms);
    ending.follow(
      this.#holdMs * 0.9, // leaves time to settle before the receipt expires
      (status) => {
        this.#abandoned.delete(ending);
        this.#settle(allowed, reported, status, exchange);
      },
      () => this.#abandoned.add(ending),
    );
    if (ending.gone) {
      ending.end();
      return gone;
    }
    if (allowed.settle_headers && exchange.response) keepHeaders(exchange.response);
    const headers = quotaHeaders(answer.rawHeaders);
    return { outcome: "admitted", admission: admission(allowed, reported), headers, ending };
  }

  #settle(allowed: Allowed, reported: Reported, status: number | undefined, exchange: Exchange): void {
    const cost = forJSON(reported.cost);
    const usage = reported.usage;
    reported.onLate = this.#reportLate;
    if (!allowed.settle && !allowed.settle_headers && !cost && !usage) return;
    const headers: Record<string, string> = {};
    for (const name of allowed.settle_headers ?? []) {
      const value = exchange.responseHeader(name);
      if (value !== undefined && value !== null) headers[name] = String(value);
    }
    // Node sends a status of up to 999, and Weir takes none over 599.
    const settlement = { receipt: allowed.receipt, status: status && Math.min(status, 599), cost, usage, headers };
    this.#settler.settle(settlement, exchange.ip);
  }

  #refusalFor(error: unknown): Refusal {
    this.#report(error as Error);
    return error instanceof DownError ? unavailable : misconfigured;
  }

  readonly #reportLate = (): void => {
    this.#report(new Error("a cost or usage was set after its request had ended, and was not charged"));
  };

  /** A hook that throws must not change a verdict, or end the process. */
  readonly #report = (error: Error): void => {
    new Promise((resolve) => {
      resolve(this.#onError(error));
    }).catch((thrown: unknown) => {
      console.error("weir-limit: onError failed:", thrown);
    });
  };
}

/** JSON would write NaN and Infinity as null, which is no cost at all. As text, Weir refuses them. */
function forJSON(cost: Cost | undefined): object | undefined {
  if (!cost) return undefined;
  const spelt = (amount: number) => (typeof amount === "number" && !Number.isFinite(amount) ? String(amount) : amount);
  return Object.fromEntries(Object.entries(cost).map(([name, amount]) => [name, spelt(amount)]));
}

function milliseconds(option: string, value: number): number {
  if (!Number.isInteger(value) || value < 1 || value > hourMs) {
    throw new TypeError(`weir-limit: ${option} must be a whole number of milliseconds, from 1 to ${hourMs}`);
  }
  return value;
}
