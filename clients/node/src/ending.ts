// Finding out when a request has ended.
//
// Node does not stop a handler whose caller hangs up. Such a request keeps its slots, and can still be given its
// true cost, until the handler is done.

import type { ServerResponse } from "node:http";
import type { Socket } from "node:net";

// A handler that streams to a caller who has gone may never end its response. It is done once it is this quiet.
const quietMs = 1000;

/** Follows one response. It calls back once, with the status unless the caller hung up before that was sent. */
export class Ending {
  /** Whether the caller has hung up. */
  gone: boolean;
  readonly #response: ServerResponse | undefined;
  #status: number | undefined;
  #onEnd: ((status: number | undefined) => void) | undefined;
  #deadline = 0;
  #waitMs = Infinity; // that the timer was last given
  #timer: NodeJS.Timeout | undefined;
  #onHangUp: (() => void) | undefined;
  #returned = false;

  /** There is no response if the app is called without a server, as in a test. */
  constructor(response: ServerResponse | undefined) {
    this.#response = response;
    this.gone = response?.req.socket.destroyed ?? false;
    if (!response) return;
    const onClose = () => {
      this.#closed(response);
    };
    response.on("finish", onClose).on("close", onClose);
    if (response.socket === null) watchQueued(response, onClose);
  }

  /** Calls onEnd when the request ends, and onHangUp if the handler outlasts its caller. */
  follow(withinMs: number, onEnd: (status: number | undefined) => void, onHangUp: () => void): void {
    this.#deadline = performance.now() + withinMs;
    this.#onEnd = onEnd;
    this.#onHangUp = onHangUp;
  }

  /** Resolves after a leaky bucket's delay, or as soon as the caller hangs up. */
  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const wake = () => {
        clearTimeout(timer);
        this.#response?.off("close", wake);
        resolve();
      };
      const timer = setTimeout(wake, ms);
      this.#response?.on("close", wake);
    });
  }

  /** Notes that the handler has returned its response, for a framework that can tell. */
  returned(status: number | undefined): void {
    this.#returned = true;
    if (!this.#response) {
      this.#status = status;
      this.end();
    } else if (this.gone) {
      this.#endIn(quietMs);
    }
  }

  /** Notes that the handler has reported something. After a hang-up, Hono's streams give no other sign of life. */
  readonly atWork = (): void => {
    if (this.#waitMs === quietMs) this.#endIn(quietMs);
  };

  /** Ends the request now, unless it has ended. */
  end(): void {
    const onEnd = this.#onEnd;
    this.#onEnd = undefined;
    clearTimeout(this.#timer);
    onEnd?.(this.#status);
  }

  #closed(response: ServerResponse): void {
    if (this.gone) return;
    this.gone = true;
    if (response.headersSent) this.#status = response.statusCode;
    if (response.writableEnded) this.end();
    if (this.#onEnd) this.#awaitHandler(response);
  }

  #awaitHandler(response: ServerResponse): void {
    const stillWriting = () => {
      this.#endIn(quietMs);
    };
    const end = response.end.bind(response) as (...args: unknown[]) => ServerResponse;
    const write = response.write.bind(response) as (...args: unknown[]) => boolean;
    // Hono ends the response of a handler that had returned a stream, though whatever feeds that may go on.
    const endedByHandler = !this.#returned;
    response.end = (...args: unknown[]) => {
      if (endedByHandler) this.#endIn(0);
      return end(...args);
    };
    response.write = (...args: unknown[]) => {
      stillWriting();
      return write(...args);
    };
    response.on("pipe", stillWriting);
    this.#endIn(response.headersSent || this.#returned ? quietMs : Infinity);
    this.#onHangUp?.();
  }

  #endIn(ms: number): void {
    if (!this.#onEnd) return;
    clearTimeout(this.#timer);
    this.#waitMs = ms;
    const left = Math.max(this.#deadline - performance.now(), 0);
    this.#timer = setTimeout(this.end.bind(this), Math.min(ms, left)).unref();
  }
}

const queued = new WeakMap<Socket, Set<() => void>>();

/** A response that waits behind another on its connection, as with pipelining, is not told when that closes. */
function watchQueued(response: ServerResponse, onClose: () => void): void {
  const socket = response.req.socket;
  const waiting = queued.get(socket) ?? new Set();
  if (!queued.has(socket)) {
    queued.set(socket, waiting);
    socket.on("close", () => {
      for (const notify of waiting) notify();
    });
  }
  waiting.add(onClose);
  response.on("close", () => waiting.delete(onClose));
}
