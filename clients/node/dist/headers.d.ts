import type { IncomingHttpHeaders, OutgoingHttpHeader, ServerResponse } from "node:http";
export type Header = [name: string, value: string];
/** Returns X-Weir-Decision, which only an answer about the caller has. */
export declare function decisionIn(rawHeaders: string[]): string | undefined;
/** Returns the headers of a refusal, with the lines of a repeated one joined. */
export declare function refusalHeaders(rawHeaders: string[]): Header[];
/** Returns the headers of an admission that belong on the app's response. */
export declare function quotaHeaders(rawHeaders: string[]): Header[];
/** Reports whether a header is a list to which the app's CORS middleware may have added too. */
export declare function isShared(name: string): boolean;
/** Node's response, or anything like it. */
interface HasHeaders {
    getHeader(name: string): OutgoingHttpHeader | undefined;
    setHeader(name: string, value: string): unknown;
}
export declare function setHeaders(response: HasHeaders, headers: Header[]): void;
/** Node keeps the headers that writeHead is given only if one has been set before. */
export declare function keepHeaders(response: ServerResponse): void;
/** Node reads a header as Latin-1. Read again as UTF-8, it reaches Weir as the bytes that the proxy would see. */
export declare function asSent(headers: IncomingHttpHeaders): IncomingHttpHeaders;
export {};
