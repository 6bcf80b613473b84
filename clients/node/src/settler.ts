// Sending settlements, which no response waits for.

import { setTimeout as sleep } from "node:timers/promises";

import { type Connection, DownError } from "./connection.js";

const path = "/v1/settle";

// A receipt counts once, so a settlement is safe to repeat.
const retryAfterMs = [100, 400, 1500];

export interface Settlement {
  receipt: string;
  status: number | undefined;
  cost?: object | undefined;
  usage?: object | undefined;
  headers?: Record<string, string> | undefined;
}

export class Settler {
  readonly #connection: Connection;
  readonly #timeoutMs: number;
  readonly #report: (error: Error) => void;
  readonly #inFlight = new Set<Promise<void>>();
  /** For each address, when its settlements in flight are done, or have had their time. */
  readonly #byAddress = new Map<string | undefined, Promise<void>>();

  constructor(connection: Connection, timeoutMs: number, report: (error: Error) => void) {
    this.#connection = connection;
    this.#timeoutMs = timeoutMs;
    this.#report = report;
  }

  /** Starts a settlement. A failure goes to the error hook. */
  settle(settlement: Settlement, ip: string | undefined): void {
    const sending = this.#sendOrSalvage(settlement).then(() => void this.#inFlight.delete(sending));
    this.#inFlight.add(sending);
    const both = Promise.all([this.#byAddress.get(ip), sending]);
    const done = new Promise<void>((resolve) => {
      const finish = () => {
        clearTimeout(timer);
        if (this.#byAddress.get(ip) === done) this.#byAddress.delete(ip);
        resolve();
      };
      const timer = setTimeout(finish, this.#timeoutMs);
      void both.then(finish);
    });
    this.#byAddress.set(ip, done);
  }

  /** A caller's next request waits for this, or it could be refused for the slot that its last one held. */
  earlier(ip: string | undefined): Promise<void> | undefined {
    return this.#byAddress.get(ip);
  }

  /** Resolves when no settlement is in flight. */
  async drain(): Promise<void> {
    while (this.#inFlight.size > 0) await Promise.all(this.#inFlight);
  }

  async #sendOrSalvage(settlement: Settlement): Promise<void> {
    try {
      await this.#sendWithRetries(JSON.stringify(settlement));
    } catch (error) {
      this.#report(new Error(`settling a request: ${(error as Error).message}`, { cause: error }));
      if (error instanceof DownError || !(settlement.cost ?? settlement.usage)) return;
      // A cost that cannot be read must not keep a slot, or make a good login count.
      const { receipt, status, headers } = settlement;
      await this.#sendWithRetries(JSON.stringify({ receipt, status, headers })).catch(() => undefined);
    }
  }

  async #sendWithRetries(json: string): Promise<void> {
    for (const ms of retryAfterMs) {
      try {
        await this.#send(json);
        return;
      } catch (error) {
        if (!(error instanceof DownError)) throw error;
      }
      await sleep(ms);
    }
    await this.#send(json);
  }

  async #send(json: string): Promise<void> {
    const answer = await this.#connection.post(path, json, this.#timeoutMs);
    if (answer.status !== 200) throw this.#connection.errorFor(path, answer);
  }
}
