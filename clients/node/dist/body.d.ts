import type { IncomingMessage } from "node:http";
import type { Http2ServerRequest } from "node:http2";
/** The largest body that Weir judges. */
export declare const maxBodyBytes: number;
export interface Body {
    /** For a body that is too large, only its start. */
    bytes: Buffer;
    /** Set if a parser has had the body, so that the request's Content-Type and Content-Encoding no longer hold. */
    contentType?: string;
}
/** The body was read before the middleware ran, and not kept. */
export declare class BodyGoneError extends Error {
    constructor();
}
export declare function hasBody(request: IncomingMessage | Http2ServerRequest): boolean;
/** Returns the body of Node's request, or else what a parser has made of it. It is undefined if the caller hangs up. */
export declare function readBody(request: IncomingMessage, parsed: unknown): Promise<Body | undefined>;
