// Is only compiled: each framework's request must have Weir's types.

import express from "express";
import Fastify from "fastify";
import { Hono } from "hono";

import { weir as forExpress } from "../src/express.js";
import { weir as forFastify } from "../src/fastify.js";
import { weir as forHono } from "../src/hono.js";

express()
  .use(forExpress({ attributes: (req) => ({ user: req.get("X-User"), "attr.region": "eu" }) }))
  .get("/", (req, res) => {
    req.weir.setCost({ tokens: 312 });
    // @ts-expect-error a cost has a name
    req.weir.setCost(312);
    res.send(req.weir.tenant satisfies string | undefined);
  });

Fastify()
  .register(forFastify, { cost: (request) => ({ tokens: request.url.length }) })
  .get("/", (request) => request.weir.plan satisfies string | undefined);

new Hono()
  .use(forHono({ whenDown: "allow", ip: (c) => c.req.header("X-Real-IP") }))
  .get("/", (c) => c.json(c.var.weir.limits[0]?.remaining ?? 0));

// @ts-expect-error there are two choices
await forHono({ whenDown: "open" }).close();
