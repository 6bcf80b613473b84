// Reading a request's body for the limits that need it, so that the app can still read it too.

import type { IncomingMessage } from "node:http";
import type { Http2ServerRequest } from "node:http2";

/** The largest body that Weir judges. */
export const maxBodyBytes = 32 << 20;

export interface Body {
  /** For a body that is too large, only its start. */
  bytes: Buffer;
  /** Set if a parser has had the body, so that the request's Content-Type and Content-Encoding no longer hold. */
  contentType?: string;
}

/** The body was read before the middleware ran, and not kept. */
export class BodyGoneError extends Error {
  constructor() {
    super("a limit needs the request's body, which was read and not kept; put the middleware before what reads it");
  }
}

export function hasBody(request: IncomingMessage | Http2ServerRequest): boolean {
  const length = request.headers["content-length"];
  if (request.headers["transfer-encoding"] !== undefined) return true;
  if (length !== undefined) return Number(length) > 0;
  return request.httpVersionMajor >= 2 && !(request as Http2ServerRequest).stream.endAfterHeaders;
}

/** Returns the body of Node's request, or else what a parser has made of it. It is undefined if the caller hangs up. */
export async function readBody(request: IncomingMessage, parsed: unknown): Promise<Body | undefined> {
  if (!request.readableDidRead && !request.readableEnded) {
    const bytes = await peek(request);
    return bytes && { bytes };
  }
  const contentType = request.headers["content-type"] ?? "";
  if (parsed === undefined) throw new BodyGoneError();
  if (Buffer.isBuffer(parsed)) return { bytes: parsed, contentType };
  if (typeof parsed === "string") return { bytes: Buffer.from(parsed), contentType };
  return { bytes: Buffer.from(JSON.stringify(parsed)), contentType: "application/json" };
}

/** Reads the whole body and puts it back, before the stream can tell anyone that it has ended. */
async function peek(request: IncomingMessage): Promise<Buffer | undefined> {
  const empty = Buffer.alloc(0);
  if (request.destroyed) return undefined;
  if (request.complete && request.readableLength === 0) return empty;
  return new Promise((resolve) => {
    const finish = (bytes?: Buffer) => {
      request.off("readable", onReadable).off("end", onEnd).off("close", finish);
      // The stream takes a tick to notice that its listener has gone.
      process.nextTick(resolve, bytes);
    };
    const onEnd = () => {
      finish(empty);
    };
    const onReadable = () => {
      if (request.readableLength === 0) {
        onEnd();
        return;
      }
      // This returns nothing until the body has ended or is too large.
      const read = request.read(maxBodyBytes + 1) as Buffer | string | null;
      if (read === null) return;
      const encoding = request.readableEncoding ?? undefined;
      request.unshift(read, encoding);
      finish(typeof read === "string" ? Buffer.from(read, encoding) : read);
    };
    request.on("readable", onReadable).on("end", onEnd).on("close", finish);
  });
}
