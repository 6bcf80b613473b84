// Which headers go to Weir, and which of Weir's go to the caller.

import { isUtf8 } from "node:buffer";
import type { IncomingHttpHeaders, OutgoingHttpHeader, ServerResponse } from "node:http";

export type Header = [name: string, value: string];

// These are about the call to Weir, or come from a load balancer in front of it.
const aboutTheCall = new RegExp(
  "^(alt-svc|connection|content-length|date|keep-alive|proxy-.*|server|set-cookie|strict-transport-security|" +
    "trailer|transfer-encoding|upgrade|via|x-weir-.*)$",
  "i",
);

// These are about Weir's own JSON, and would be wrong on the app's response.
const aboutTheBody = /^(content-.*|cache-control|x-content-type-options)$/i;

/** Returns X-Weir-Decision, which only an answer about the caller has. */
export function decisionIn(rawHeaders: string[]): string | undefined {
  const at = rawHeaders.findIndex((text, i) => i % 2 === 0 && text.toLowerCase() === "x-weir-decision");
  return at < 0 ? undefined : rawHeaders[at + 1];
}

/** Returns the headers of a refusal, with the lines of a repeated one joined. */
export function refusalHeaders(rawHeaders: string[]): Header[] {
  const headers: Header[] = [];
  for (let i = 0; i < rawHeaders.length; i += 2) {
    const name = rawHeaders[i] ?? "";
    const value = rawHeaders[i + 1] ?? "";
    if (aboutTheCall.test(name)) continue;
    const earlier = headers.find((header) => header[0] === name);
    if (earlier) {
      earlier[1] += `, ${value}`;
    } else {
      headers.push([name, value]);
    }
  }
  return headers;
}

/** Returns the headers of an admission that belong on the app's response. */
export function quotaHeaders(rawHeaders: string[]): Header[] {
  return refusalHeaders(rawHeaders).filter(([name]) => !aboutTheBody.test(name));
}

/** Reports whether a header is a list to which the app's CORS middleware may have added too. */
export function isShared(name: string): boolean {
  return /^(access-control-expose-headers|vary)$/i.test(name);
}

/** Node's response, or anything like it. */
interface HasHeaders {
  getHeader(name: string): OutgoingHttpHeader | undefined;
  setHeader(name: string, value: string): unknown;
}

export function setHeaders(response: HasHeaders, headers: Header[]): void {
  for (const [name, value] of headers) {
    const earlier = isShared(name) ? response.getHeader(name) : undefined;
    response.setHeader(name, earlier ? [earlier, value].flat().join(", ") : value);
  }
}

/** Node keeps the headers that writeHead is given only if one has been set before. */
export function keepHeaders(response: ServerResponse): void {
  response.setHeader("X-Weir-Decision", "allowed");
  response.removeHeader("X-Weir-Decision");
}

/** Node reads a header as Latin-1. Read again as UTF-8, it reaches Weir as the bytes that the proxy would see. */
export function asSent(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  let sent = headers;
  for (const name in headers) {
    const value = headers[name];
    if (typeof value !== "string" || !/[\x80-\xff]/.test(value)) continue;
    const bytes = Buffer.from(value, "latin1");
    if (!isUtf8(bytes)) continue;
    if (sent === headers) sent = { ...headers };
    sent[name] = bytes.toString();
  }
  return sent;
}
