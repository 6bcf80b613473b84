// The same small app in each framework.
//
// `handle({ weir, body })` returns `{ status, headers, json }`, or `{ stream }`. With `parserFirst`, the body is parsed
// before Weir's middleware runs. With `prefix`, the middleware is in a router that is mounted there.

import http from "node:http";
import { Readable } from "node:stream";

import { createAdaptorServer } from "@hono/node-server";
import express5 from "express";
import express4 from "express4";
import Fastify from "fastify";
import { Hono } from "hono";
import { weir as forExpress } from "weir-limit/express";
import { weir as forFastify } from "weir-limit/fastify";
import { weir as forHono } from "weir-limit/hono";

function expressApp(express) {
  return ({ options, handle, parserFirst, prefix = "/" }) => {
    const limit = forExpress(options);
    const parsers = [express.json({ limit: "40mb" }), express.urlencoded({ extended: false })];
    const router = express.Router().use(parserFirst ? [parsers, limit] : [limit, parsers]);
    router.use((req, res, next) => {
      handle({ weir: req.weir, body: req.body }).then(({ status = 200, headers = {}, json = {}, stream }) => {
        if (stream) stream.pipe(res);
        else res.status(status).set(headers).json(json);
      }, next);
    });
    const app = express().set("env", "test").set("trust proxy", "loopback").use(prefix, router);
    return { server: http.createServer(app), close: limit.close };
  };
}

async function fastifyApp({ options, handle, prefix }) {
  const app = Fastify({ trustProxy: "loopback", bodyLimit: 40 << 20 });
  app.addContentTypeParser("application/x-www-form-urlencoded", { parseAs: "string" }, (request, text, done) => {
    done(null, Object.fromEntries(new URLSearchParams(text)));
  });
  const routes = async (router) => {
    await router.register(forFastify, options);
    router.all("/*", async (request, reply) => {
      const { weir, body } = request;
      const { status = 200, headers = {}, json = {}, stream } = await handle({ weir, body });
      return reply.code(status).headers(headers).send(stream ?? json);
    });
  };
  await app.register(routes, { prefix }).ready();
  return { server: app.server, close: () => app.close() };
}

function honoApp({ options, handle, parserFirst, prefix }) {
  const limit = forHono({ ip: (c) => c.req.header("X-Forwarded-For"), ...options });
  const parse = async (c) => {
    if (c.req.method === "GET") return undefined;
    if (c.req.header("Content-Type") === "application/json") return c.req.json();
    return Object.fromEntries(await c.req.formData());
  };
  const router = new Hono().onError((error, c) => c.text(error.message, error.status ?? 500));
  if (parserFirst) router.use((c, next) => parse(c).then(next));
  router.use(limit).all("*", async (c) => {
    const { status = 200, headers = {}, json = {}, stream } = await handle({ weir: c.var.weir, body: await parse(c) });
    return stream ? new Response(Readable.toWeb(stream)) : c.json(json, status, headers);
  });
  const app = prefix ? new Hono().mount(prefix, (request, env) => router.fetch(request, env)) : router;
  return { server: createAdaptorServer(app), close: limit.close };
}

export const frameworks = {
  "Express 4": expressApp(express4),
  "Express 5": expressApp(express5),
  Fastify: fastifyApp,
  Hono: honoApp,
};
