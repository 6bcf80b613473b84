/**
 * Weir for Express 4 and 5.
 *
 *     app.use(weir());
 *     app.get("/", (req, res) => res.send(`Hello, ${req.weir.tenant}`));
 */
import type { Request, RequestHandler } from "express";
import type { Admission, Closable, Options } from "./types.js";
export type { Admission, Attributes, Cost, Limit } from "./types.js";
export type WeirOptions = Options<Request>;
declare global {
    namespace Express {
        interface Request {
            /** Is there once Weir's middleware has run. */
            weir: Admission;
        }
    }
}
/** Returns a middleware that asks Weir about each request. The caller's address follows `trust proxy`. */
export declare function weir(options?: WeirOptions): RequestHandler & Closable;
