/**
 * Weir for Fastify 5.
 *
 *     await app.register(weir);
 *     app.get("/", (request) => `Hello, ${request.weir.tenant}`);
 */

import { subscribe, unsubscribe } from "node:diagnostics_channel";

import type { FastifyPluginAsync, FastifyReply, FastifyRequest } from "fastify";

import { hasBody, readBody } from "./body.js";
import { Client } from "./client.js";
import type { Ending } from "./ending.js";
import { type Header, setHeaders } from "./headers.js";
import type { Admission, Options } from "./types.js";

export type { Admission, Attributes, Cost, Limit } from "./types.js";

export type WeirOptions = Options<FastifyRequest>;

declare module "fastify" {
  interface FastifyRequest {
    /** Is there once Weir's onRequest hook has run. */
    weir: Admission;
  }
}

// After a hang-up, Fastify sends nothing for an async handler that returns nothing. Only this tells that it is done.
const handlerReturned = "tracing:fastify.request.handler:asyncEnd";

/**
 * A plugin that asks Weir about each request of the context that registers it. The caller's address follows
 * `trustProxy`. Closing the app waits for the settlements in flight.
 */
// eslint-disable-next-line @typescript-eslint/require-await -- so that a bad option rejects, and is not thrown
export const weir: FastifyPluginAsync<WeirOptions> = async (app, options) => {
  const client = new Client(options);
  if (!app.hasRequestDecorator("weir")) app.decorateRequest("weir");
  const endings = new WeakMap<FastifyRequest, Ending>();
  const onReturn = (message: unknown) => {
    const ending = endings.get((message as { request: FastifyRequest }).request);
    if (ending?.gone) ending.returned(undefined);
  };
  subscribe(handlerReturned, onReturn);
  app.addHook("onClose", () => {
    unsubscribe(handlerReturned, onReturn);
    return client.close();
  });

  async function admit(request: FastifyRequest, reply: FastifyReply): Promise<boolean> {
    const verdict = await client.decide(request, {
      method: request.method,
      path: request.originalUrl,
      host: request.host,
      ip: request.ip,
      headers: request.headers,
      hasBody: hasBody(request.raw),
      readBody: () => readBody(request.raw, request.body),
      response: reply.raw,
      responseHeader: (name) => reply.getHeader(name),
    });
    if (verdict.outcome === "gone") {
      reply.hijack();
      return false;
    }
    setReplyHeaders(reply, verdict.headers);
    if (verdict.outcome === "refused") {
      reply.code(verdict.status).send(verdict.body);
      request.raw.resume(); // Node discards only a body that nobody has begun to read
      return false;
    }
    request.weir = verdict.admission;
    endings.set(request, verdict.ending);
    return true;
  }

  // After an async hook, Fastify would go on to the handler if a refusal's caller had hung up.
  app.addHook("onRequest", (request, reply, done) => {
    admit(request, reply).then((admitted) => {
      if (admitted) done();
    }, done);
  });
};

// What fastify-plugin does: the hooks belong to the context that registers the plugin.
Object.assign(weir, { [Symbol.for("skip-override")]: true, [Symbol.for("fastify.display-name")]: "weir-limit" });

/** Sets them on Node's response too, for a handler that writes to reply.raw. */
function setReplyHeaders(reply: FastifyReply, headers: Header[]): void {
  const both = {
    getHeader: (name: string) => reply.getHeader(name),
    setHeader: (name: string, value: string) => reply.header(name, value).raw.setHeader(name, value),
  };
  setHeaders(both, headers);
}
