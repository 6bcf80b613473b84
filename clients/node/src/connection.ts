// Calls to Weir, over connections that are kept alive.

import http from "node:http";
import https from "node:https";
import { urlToHttpOptions } from "node:url";

import { startTimeout } from "./timeout.js";

// Weir closes an idle connection after two minutes, and load balancers after one. A check is never sent twice,
// so it must not meet a connection that the other side is closing.
const idleMs = 30_000;

// An answer can repeat a caller's header, which must not make it unreadable.
const maxHeaderSize = 1 << 20;

export interface Answer {
  status: number;
  /** Names and values in turn, as they were sent. */
  rawHeaders: string[];
  body: Buffer;
}

/** Weir gave no answer: there was no connection, the time ran out, or a load balancer said so. */
export class DownError extends Error {}

export class Connection {
  readonly #origin: string;
  readonly #request: typeof http.request;
  readonly #agent: http.Agent;
  readonly #target: http.RequestOptions;
  readonly #prefix: string;
  readonly #headers: string[];

  constructor(address: string, token: string | undefined) {
    const url = URL.canParse(address) ? new URL(address) : undefined;
    if (url?.protocol !== "http:" && url?.protocol !== "https:") {
      throw new TypeError("weir-limit: url, or WEIR_URL, must start with http:// or https://");
    }
    if (url.username || url.password || url.search) {
      throw new TypeError("weir-limit: url, or WEIR_URL, cannot have a password or a query; give token or WEIR_TOKEN");
    }
    const scheme = url.protocol === "https:" ? https : http;
    this.#origin = url.origin;
    this.#request = scheme.request;
    this.#agent = new scheme.Agent({ keepAlive: true, timeout: idleMs });
    this.#target = urlToHttpOptions(url);
    this.#prefix = url.pathname.replace(/\/$/, "");
    this.#headers = ["Host", url.host, "Content-Type", "application/json"];
    if (token) {
      // Later, this would fail each call and look like an outage.
      http.validateHeaderValue("token", token);
      this.#headers.push("Authorization", `Bearer ${token}`);
    }
  }

  /** Sends JSON once, and returns the answer whatever its status. */
  post(path: string, json: string, timeoutMs: number): Promise<Answer> {
    return new Promise((resolve, reject) => {
      const request = this.#request({
        agent: this.#agent,
        hostname: this.#target.hostname,
        port: this.#target.port,
        method: "POST",
        path: this.#prefix + path,
        headers: [...this.#headers, "Content-Length", String(Buffer.byteLength(json))],
        maxHeaderSize,
      });
      let answered = false;
      const fail = (cause: NodeJS.ErrnoException) => {
        if (answered) return;
        clearInterval(timer);
        request.destroy();
        if (cause.code === "EPROTO" || /CERT|SSL|TLS|SIGNATURE/.test(cause.code ?? "")) {
          reject(new Error(`${this.#origin} failed its TLS handshake: ${cause.message}`, { cause }));
        } else if (cause.code?.startsWith("HPE_")) {
          reject(new Error(`${this.#origin} does not speak HTTP`, { cause }));
        } else {
          reject(new DownError(`Weir at ${this.#origin} is down: ${cause.code ?? cause.message}`, { cause }));
        }
      };
      const timer = startTimeout(timeoutMs, () => {
        fail(new Error("no answer within the timeout"));
      });
      request.on("error", fail);
      request.on("response", (response) => {
        const chunks: Buffer[] = [];
        response.on("error", fail);
        response.on("data", (chunk: Buffer) => chunks.push(chunk));
        response.on("end", () => {
          answered = true;
          clearInterval(timer);
          resolve({ status: response.statusCode ?? 0, rawHeaders: response.rawHeaders, body: Buffer.concat(chunks) });
        });
      });
      request.end(json);
    });
  }

  /** Explains an answer that is about the call, and not about the caller. */
  errorFor(path: string, answer: Answer): Error {
    const message = `${this.#origin}${this.#prefix}${path} answered ${answer.status}${detailOf(answer)}`;
    return [502, 503, 504].includes(answer.status) ? new DownError(message) : new Error(message);
  }

  close(): void {
    this.#agent.destroy();
  }
}

function detailOf(answer: Answer): string {
  try {
    const { code, detail } = JSON.parse(answer.body.toString()) as Record<string, unknown>;
    if (typeof code === "string" && typeof detail === "string") return ` ${code}: ${detail.slice(0, 500)}`;
  } catch {
    // It is not one of Weir's errors.
  }
  return ", and not as Weir's decision service does";
}
