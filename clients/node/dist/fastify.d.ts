/**
 * Weir for Fastify 5.
 *
 *     await app.register(weir);
 *     app.get("/", (request) => `Hello, ${request.weir.tenant}`);
 */
import type { FastifyPluginAsync, FastifyRequest } from "fastify";
import type { Admission, Options } from "./types.js";
export type { Admission, Attributes, Cost, Limit } from "./types.js";
export type WeirOptions = Options<FastifyRequest>;
declare module "fastify" {
    interface FastifyRequest {
        /** Is there once Weir's onRequest hook has run. */
        weir: Admission;
    }
}
/**
 * A plugin that asks Weir about each request of the context that registers it. The caller's address follows
 * `trustProxy`. Closing the app waits for the settlements in flight.
 */
export declare const weir: FastifyPluginAsync<WeirOptions>;
