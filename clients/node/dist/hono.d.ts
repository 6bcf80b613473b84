/**
 * Weir for Hono, on Node with @hono/node-server.
 *
 *     app.use(weir());
 *     app.get("/", (c) => c.text(`Hello, ${c.var.weir.tenant}`));
 */
import type { Context, MiddlewareHandler } from "hono";
import type { Admission, Closable, Options, PerRequest } from "./types.js";
export type { Admission, Attributes, Cost, Limit } from "./types.js";
export interface WeirOptions extends Options<Context> {
    /** Gives the caller's address, behind a load balancer. The default is the connection's. */
    ip?: PerRequest<Context, string> | undefined;
}
declare module "hono" {
    interface ContextVariableMap {
        /** Is there once Weir's middleware has run. */
        weir: Admission;
    }
}
/** Returns a middleware that asks Weir about each request. */
export declare function weir(options?: WeirOptions): MiddlewareHandler & Closable;
