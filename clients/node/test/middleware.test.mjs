import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import http2 from "node:http2";
import { createRequire } from "node:module";
import net from "node:net";
import { PassThrough } from "node:stream";
import { json as readJSON } from "node:stream/consumers";
import { describe, test } from "node:test";
import { setImmediate } from "node:timers";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";

import express from "express";
import Fastify from "fastify";
import { Hono } from "hono";
import { weir as forExpress } from "weir-limit/express";
import { weir as forFastify } from "weir-limit/fastify";
import { weir as forHono } from "weir-limit/hono";

import { frameworks } from "./frameworks.mjs";
import { Caller, eventually, gate, listen, relay, startWeir, token } from "./rig.mjs";

const url = await startWeir();
const patient = { url, token, timeout: 20_000 };
const asJSON = { "Content-Type": "application/json" };
const asForm = { "Content-Type": "application/x-www-form-urlencoded" };

/** Starts an app. Its `stop` returns once every request that has ended is settled. */
async function start(t, framework, { handle = () => ({}), options, ...rest } = {}) {
  const app = { errors: [], handled: 0, closed: 0 };
  const { server, close } = await framework({
    ...rest,
    options: { ...patient, onError: (error) => app.errors.push(error.message), ...options },
    handle: async (request) => {
      app.handled++;
      return (await handle(request)) ?? {};
    },
  });
  server.on("connection", (socket) => socket.on("close", () => app.closed++));
  app.url = await listen(t, server);
  app.stop = async () => {
    await new Promise((resolve) => server.close(resolve));
    await close();
  };
  return app;
}

/** Sends a request, and hangs up once the handler has it. */
async function hangUp(app, caller, line, options) {
  const request = caller.open(app, line, options);
  await eventually("the handler", () => app.handled === 1);
  request.destroy();
  await eventually("the hang-up", () => app.closed === 1);
}

const behaviours = {
  async "passes a refusal on whole"(start, caller) {
    const app = await start();
    await caller.send(app, "GET /two");
    await caller.send(app, "GET /two");
    const origin = "https://app.example.com";
    const got = await caller.send(app, "GET /two", { headers: { "X-Request-Id": "r1", Origin: origin } });
    assert.equal(got.status, 429);
    assert.equal(got.json.code, "rate_limit_exceeded");
    assert.equal(got.headers["content-type"], "application/problem+json");
    assert.equal(got.headers["retry-after"], String(got.json.retry_after));
    assert.equal(got.headers["x-request-id"], "r1");
    assert.equal(got.headers["cache-control"], "no-store");
    assert.equal(got.headers["access-control-allow-origin"], origin);
    assert.equal(got.headers["x-weir-decision"], undefined);
    assert.equal(app.handled, 2);
  },

  async "passes on a refusal in the policy's own words"(start, caller) {
    const app = await start({ options: { whenDown: "allow" } });
    await caller.send(app, "GET /teapot");
    const got = await caller.send(app, "GET /teapot");
    assert.deepEqual([got.status, got.headers["x-reason"], got.json], [418, "tea", { message: "Wait for teapot." }]);
  },

  async "puts the quota headers, and no others, on successes and errors"(start, caller) {
    const app = await start({ handle: () => (app.handled === 1 ? {} : Promise.reject(new Error("broken"))) });
    const good = await caller.send(app, "GET /two", { headers: { Origin: "https://app.example.com" } });
    assert.deepEqual([good.status, good.headers["x-ratelimit-remaining"], good.json], [200, "1", {}]);
    assert.match(good.headers["ratelimit-policy"], /^"two";q=2/);
    assert.match(good.headers["access-control-expose-headers"], /X-RateLimit-Remaining/);
    assert.equal(good.headers["cache-control"], undefined);
    assert.equal(good.headers["x-weir-decision"], undefined);
    const bad = await caller.send(app, "GET /two");
    assert.deepEqual([bad.status, bad.headers["x-ratelimit-remaining"]], [500, "0"]);
  },

  async "tells the handler who is calling"(start, caller) {
    const app = await start({ handle: ({ weir }) => ({ json: weir }) });
    const { limits, ...known } = (await caller.send(app, "GET /two", { headers: { "X-API-Key": "demo-pro" } })).json;
    const want = { tenant: "Acme Zoë", user: "7", key: "de4562274bd40421", plan: "pro", attributes: { region: "eu" } };
    assert.deepEqual(known, { checked: true, ...want });
    assert.deepEqual([limits[0].name, limits[0].limit, limits[0].remaining], ["two", 2, 1]);
    const stranger = await caller.send(app, "GET /");
    assert.deepEqual(stranger.json, { checked: true, plan: "anonymous", attributes: {}, limits: [] });
  },

  async "takes the caller and the cost from the app"(start, caller) {
    const options = { attributes: async () => ({ tenant: "globex", user: undefined }), cost: () => ({ tokens: 300 }) };
    const app = await start({ options, handle: ({ weir }) => ({ json: weir }) });
    const { json } = await caller.send(app, "GET /tokens");
    assert.deepEqual([json.tenant, json.limits[0].remaining], ["globex", 700]);
  },

  async "gives what an option's function throws to the framework"(start, caller) {
    const attributes = () => Promise.reject(Object.assign(new Error("who?"), { status: 401 }));
    const app = await start({ options: { attributes, whenDown: "allow" } });
    assert.deepEqual([(await caller.send(app, "GET /")).status, app.handled], [401, 0]);
  },

  async "uses the framework's address, and headers as they were sent"(start, caller) {
    const app = await start({ options: { whenDown: "allow" } });
    const status = async (headers) => (await caller.send(app, "GET /", { headers })).status;
    assert.equal(await status({ "X-Forwarded-For": "192.0.2.7" }), 403);
    assert.equal(await status({ "X-Forwarded-For": "192.0.2.8" }), 200);
    assert.equal(await status({ "X-Forwarded-For": "nonsense" }), 400);
    assert.equal(await status({ "X-Name": Buffer.from("Zoë").toString("latin1") }), 403);
  },

  async "judges the whole path in a mounted router"(start, caller) {
    const app = await start({ prefix: "/v1" });
    assert.equal((await caller.send(app, "GET /v1/mounted?page=2")).headers["x-ratelimit-remaining"], "8");
  },

  async "settles the true cost"(start, caller) {
    const app = await start({ handle: ({ weir }) => weir.setCost({ tokens: 312 }) });
    await caller.send(app, "GET /tokens");
    await app.stop();
    assert.equal(await caller.remaining(url, "GET /tokens", "tokens"), 688);
  },

  async "settles the cost in a response's header"(start, caller) {
    const app = await start({ handle: () => ({ headers: { "X-Used": "7" } }) });
    await caller.send(app, "GET /header");
    await app.stop();
    assert.equal(await caller.remaining(url, "GET /header", "header"), 993);
  },

  async "settles a provider's usage"(start, caller) {
    const handle = ({ weir }) => {
      weir.setUsage({ prompt_tokens: 10, completion_tokens: 1 });
      weir.setUsage({ prompt_tokens: null, completion_tokens: 30 });
      weir.setUsage(null);
    };
    const app = await start({ handle });
    const body = JSON.stringify({ model: "gpt-4o", max_tokens: 500, messages: [{ role: "user", content: "Hello" }] });
    const got = await caller.send(app, "POST /v1/chat/completions", { headers: asJSON, body });
    assert.ok(Number(got.headers["x-ratelimit-remaining"]) < 500);
    await app.stop();
    assert.equal(await caller.remaining(url, "POST /v1/chat/completions", "model"), 960);
  },

  async "frees the slot although the cost is wrong"(start, caller) {
    const app = await start({ handle: ({ weir }) => weir.setCost({ tokkens: 5 }) });
    await caller.send(app, "GET /slot");
    await app.stop();
    assert.match(app.errors.join(), /cost\.tokkens/);
    assert.equal(await caller.remaining(url, "GET /slot", "tokens"), 999);
  },

  async "reports a cost that is not a number"(start, caller) {
    const app = await start({ handle: ({ weir }) => weir.setCost({ tokens: NaN }) });
    await caller.send(app, "GET /tokens");
    await app.stop();
    assert.match(app.errors.join(), /cost\.tokens/);
  },

  async "reports a cost that is set too late"(start, caller) {
    let kept;
    const app = await start({ handle: ({ weir }) => void (kept = weir) });
    await caller.send(app, "GET /tokens");
    await app.stop();
    kept.setCost({ tokens: 5 });
    assert.match(app.errors.join(), /not charged/);
  },

  async "counts a failed login, thrown or not, and not a good one"(start, caller) {
    const handle = ({ body }) => {
      if (body.password === "thrown") throw Object.assign(new Error("no"), { status: 401 });
      return { status: body.password === "right" ? 200 : 401 };
    };
    const app = await start({ handle });
    for (const password of ["right", "wrong", "thrown", "right"]) {
      await caller.send(app, "POST /login", { headers: asJSON, body: JSON.stringify({ password }) });
    }
    await app.stop();
    assert.equal(await caller.remaining(url, "POST /login", "login"), 3);
  },

  async "never refuses a caller for the slot of its last request"(start, caller, t) {
    const agent = new http.Agent({ keepAlive: true });
    t.after(() => agent.destroy());
    const through = await relay(t, url, (text, seen) => text.includes("/v1/settle") && seen.settlements === 1);
    const app = await start({ options: { url: through.url } });
    for (let i = 0; i < 3; i++) assert.equal((await caller.send(app, "GET /slot", { agent })).status, 200);
    await app.stop();
  },

  async "frees the slot of a handler that throws"(start, caller) {
    const app = await start({ handle: () => Promise.reject(new Error("broken")) });
    assert.equal((await caller.send(app, "GET /slot")).status, 500);
    await app.stop();
    assert.equal(await caller.remaining(url, "GET /slot", "tokens"), 999);
  },

  async "refunds no login whose caller hangs up"(start, caller, t) {
    const through = await relay(t, url);
    const done = gate();
    const app = await start({ options: { url: through.url }, handle: () => done });
    await hangUp(app, caller, "POST /login", { headers: asJSON, body: "{}" });
    done.open();
    await eventually("the settlement", () => through.seen.settlements === 1);
    await app.stop();
    assert.equal(await caller.remaining(url, "POST /login", "login"), 4);
  },

  async "keeps the slot and takes the cost of a handler that outlasts its caller"(start, caller) {
    const done = gate();
    const app = await start({ handle: ({ weir }) => done.then(() => weir.setCost({ tokens: 400 })) });
    await hangUp(app, caller, "GET /slot");
    assert.equal((await caller.send(app, "GET /slot")).json.code, "concurrency_limit_exceeded");
    done.open();
    await eventually("the slot", async () => (await caller.remaining(url, "GET /slot", "tokens")) === 600);
  },

  async "settles a stream that its caller leaves"(start, caller) {
    const stream = new PassThrough();
    stream.write("data: 1\n\n");
    const app = await start({ handle: ({ weir }) => weir.setCost({ tokens: 50 }) ?? { stream } });
    const request = caller.open(app, "GET /slot");
    await once(request, "response");
    request.destroy();
    await eventually("the slot", async () => (await caller.remaining(url, "GET /slot", "tokens")) === 950);
  },

  async "follows a stream that goes on reporting after its caller has left"(start, caller) {
    const stream = new PassThrough();
    stream.write("data: 1\n\n");
    let admission;
    const app = await start({ handle: ({ weir }) => (admission = weir) && { stream } });
    const request = caller.open(app, "GET /slot");
    await once(request, "response");
    request.destroy();
    for (let tokens = 1; tokens <= 30; tokens++) {
      admission.setCost({ tokens });
      await sleep(50); // in all, longer than a stream may be quiet
    }
    await app.stop();
    assert.equal(await caller.remaining(url, "GET /slot", "tokens"), 970);
  },

  async "settles an abandoned request when it is closed"(start, caller) {
    const app = await start({ handle: ({ weir }) => weir.setCost({ tokens: 20 }) ?? gate() });
    await hangUp(app, caller, "GET /slot");
    await app.stop();
    assert.equal(await caller.remaining(url, "GET /slot", "tokens"), 980);
  },

  async "settles pipelined requests whose caller hangs up"(start, caller) {
    const done = gate();
    const app = await start({ handle: ({ weir }) => done.then(() => weir.setCost({ tokens: 100 })) });
    const socket = net.connect(new URL(app.url).port, "127.0.0.1");
    socket.write(`GET /tokens HTTP/1.1\r\nHost: api\r\nX-Caller: ${caller.id}\r\n\r\n`.repeat(3));
    await eventually("the handlers", () => app.handled === 3);
    socket.destroy();
    await eventually("the hang-up", () => app.closed === 1);
    done.open();
    await eventually("the costs", async () => (await caller.remaining(url, "GET /tokens", "tokens")) === 700);
  },

  async "limits by a field of the body, before and after the parser"(start, caller) {
    for (const parserFirst of [false, true]) {
      const app = await start({ parserFirst, handle: ({ body }) => ({ json: body }) });
      const email = `${caller.id}-${parserFirst}`;
      const sent = { email, padding: "é".repeat(40_000) };
      const first = await caller.send(app, "POST /account", { headers: asJSON, body: JSON.stringify(sent) });
      assert.deepEqual(first.json, sent);
      const again = await caller.send(app, "POST /account", { headers: asForm, body: ["email=", email] });
      assert.equal(again.status, 429);
      const other = await caller.send(app, "POST /account", { headers: asForm, body: ["email=", `other-${email}`] });
      assert.deepEqual(other.json, { email: `other-${email}` });
    }
  },

  async "leaves an empty body readable"(start, caller) {
    const app = await start({ options: { attributes: () => ({ user: caller.id }) } });
    assert.equal((await caller.send(app, "POST /account", { headers: asForm, body: [] })).status, 200);
  },

  async "refuses a body that Weir cannot judge, and keeps the connection usable"(start, caller, t) {
    const app = await start({ options: { whenDown: "allow" } });
    const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
    t.after(() => agent.destroy());
    const headers = { ...asJSON, "Content-Encoding": "gzip" };
    const got = await caller.send(app, "POST /account", { agent, headers, body: gzipSync("{}") });
    assert.deepEqual([got.status, got.json.code], [415, "unsupported_encoding"]);
    assert.equal((await caller.send(app, "GET /", { agent })).status, 200);
  },

  async "refuses a body of over 32 MiB only where a limit needs it"(start, caller, t) {
    const app = await start({ options: { whenDown: "allow" } });
    // Hono closes the connection of a refused body that takes over half a second, so none is used again.
    const send = (line, body) => {
      const agent = new http.Agent({ keepAlive: true });
      t.after(() => agent.destroy());
      return caller.send(app, line, { agent, headers: asJSON, body });
    };
    const large = Buffer.alloc((32 << 20) + 2, " ").fill("{}", 0, 2);
    for (const body of [large, [large]]) {
      const got = await send("POST /account", body);
      assert.deepEqual([got.status, got.json.code], [413, "body_too_large"]);
    }
    assert.equal((await send("POST /two", large)).status, 200);
  },

  async "runs no handler for a body that is broken off"(start, caller, t) {
    const through = await relay(t, url);
    const app = await start({ options: { url: through.url, whenDown: "allow" } });
    const request = caller.open(app, "POST /account", { headers: { ...asJSON, "Content-Length": 99 }, body: "{" });
    await eventually("the check", () => through.seen.checks === 1);
    await caller.send(app, "GET /");
    request.destroy();
    await app.stop();
    assert.deepEqual([app.handled, app.errors], [1, []]);
  },

  async "holds a request for its turn in a leaky bucket, and drops it if the caller leaves"(start, caller, t) {
    const through = await relay(t, url);
    const app = await start({ options: { url: through.url } });
    await caller.send(app, "GET /paced");
    const waiting = caller.open(app, "GET /paced");
    await eventually("the check", () => through.seen.checks === 2);
    await caller.send(app, "GET /");
    waiting.destroy();
    await app.stop();
    assert.deepEqual([app.handled, app.errors], [2, []]);
  },

  async "serves a request whose turn is further off than the timeout"(start, caller) {
    const app = await start({ options: { timeout: 2000 } });
    const both = await Promise.all([caller.send(app, "GET /brisk"), caller.send(app, "GET /brisk")]);
    assert.deepEqual([both[0].status, both[1].status, app.errors], [200, 200, []]);
  },

  async "makes one call for a plain request, on one connection"(start, caller, t) {
    const through = await relay(t, url);
    const app = await start({ options: { url: through.url } });
    for (let i = 0; i < 5; i++) await caller.send(app, "POST /tokens", { headers: asJSON, body: "{}" });
    await app.stop();
    assert.deepEqual(through.seen, { connections: 1, checks: 5, settlements: 0 });
  },

  async "sends a settlement again, and never a check"(start, caller, t) {
    const drops = (text, seen) => (text.includes("/v1/settle") ? seen.settlements === 1 : seen.checks === 2);
    const through = await relay(t, url, drops);
    const app = await start({ options: { url: through.url }, handle: ({ weir }) => weir.setCost({ tokens: 9 }) });
    await caller.send(app, "GET /tokens");
    await eventually("the cost", async () => (await caller.remaining(url, "GET /tokens", "tokens")) === 991);
    assert.equal((await caller.send(app, "GET /tokens")).status, 503);
    assert.deepEqual([through.seen.checks, through.seen.settlements], [2, 2]);
  },

  async "refuses or allows while Weir is down"(start, caller, t) {
    const outages = {
      ECONNRESET: net.createServer((socket) => socket.resetAndDestroy()),
      timeout: net.createServer(),
      502: http.createServer((request, response) => response.writeHead(502).end("Bad Gateway")),
    };
    for (const [cause, server] of Object.entries(outages)) {
      const options = { url: await listen(t, server), timeout: cause === "timeout" ? 20 : 20_000 };
      const closed = await start({ options });
      const refused = await caller.send(closed, "GET /");
      assert.deepEqual([refused.status, refused.json.code, closed.handled], [503, "limiter_unavailable", 0]);
      assert.equal(refused.headers["retry-after"], "1");
      assert.match(closed.errors.join(), cause === "ECONNRESET" ? /is down/ : new RegExp(cause));

      const handle = ({ weir }) => weir.setCost({ tokens: 1 }) ?? { json: weir };
      const open = await start({ options: { ...options, whenDown: "allow" }, handle });
      assert.deepEqual((await caller.send(open, "GET /")).json, { checked: false, attributes: {}, limits: [] });
      assert.equal(open.errors.length, 1);
    }
  },

  async "lets no body make Weir seem down"(start, caller, t) {
    const through = await relay(t, url, (text) => text.includes("body_base64"));
    const app = await start({ options: { url: through.url, whenDown: "allow" } });
    const got = await caller.send(app, "POST /account", { headers: asJSON, body: "{}" });
    assert.deepEqual([got.status, app.handled], [503, 0]);
  },

  async "answers 500 if it is set up wrongly, even under allow"(start, caller, t) {
    const notWeir = await listen(t, http.createServer((request, response) => response.end('{"allowed":true}')));
    const faults = [
      [{ token: "wrong-token" }, /401 token_required/],
      [{ cost: () => ({ tokkens: 1 }) }, /cost\.tokkens/],
      [{ cost: () => ({ tokens: Infinity }) }, /cost\.tokens/],
      [{ url: notWeir }, /not as Weir's decision service/],
      [{ url: url.replace("http:", "https:") }, /TLS/],
    ];
    for (const [options, cause] of faults) {
      const app = await start({ options: { ...options, whenDown: "allow" } });
      const got = await caller.send(app, "GET /");
      assert.deepEqual([got.status, got.json.code, app.handled], [500, "internal_error", 0]);
      assert.match(app.errors.join(), cause);
      assert.doesNotMatch(app.errors.join() + got.text, /wrong-token/);
    }
  },

  async "rejects a bad option at once"(start) {
    const urls = [{ url: "localhost:1" }, { url: url.replace("//", "//user:secret@") }];
    for (const options of [...urls, { timeout: "2s" }, { hold: 0 }, { whenDown: "open" }, { token: "a\nb" }]) {
      await assert.rejects(start({ options }), new RegExp(Object.keys(options)[0]));
    }
  },
};

describe("every framework", { concurrency: true }, () => {
  for (const [name, framework] of Object.entries(frameworks)) {
    describe(name, { concurrency: 1 }, () => {
      for (const [does, behaviour] of Object.entries(behaviours)) {
        test(does, { timeout: 60_000 }, (t) => behaviour((setup) => start(t, framework, setup), new Caller(), t));
      }
    });
  }
});

describe("one framework", () => {
  const serve = async (t, app) => ({ url: await listen(t, http.createServer(app)) });

  test("import and require give the same code", () => {
    const require = createRequire(import.meta.url);
    const required = ["express", "fastify", "hono"].map((name) => require(`weir-limit/${name}`).weir);
    assert.deepEqual(required, [forExpress, forFastify, forHono]);
  });

  test("the default hook logs an outage once", async (t) => {
    const logged = t.mock.method(console, "error", () => {});
    const app = await serve(t, express().use(forExpress({ url: await listen(t, net.createServer()), timeout: 5 })));
    for (let i = 0; i < 3; i++) await new Caller().send(app, "GET /");
    assert.equal(logged.mock.callCount(), 1);
  });

  test("an app that blocks its event loop does not take Weir for down", async (t) => {
    const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1100);
    const attributes = () => void setImmediate(block); // once the check has begun to connect
    const app = await serve(t, express().use(forExpress({ ...patient, timeout: 1000, attributes })));
    assert.equal((await new Caller().send(app, "GET /two")).headers["x-ratelimit-remaining"], "1");
  });

  test("a hook that throws changes no answer", async (t) => {
    t.mock.method(console, "error", () => {});
    const onError = () => Promise.reject(new Error("broken"));
    const app = await serve(t, express().use(forExpress({ ...patient, token: "wrong", onError })));
    assert.equal((await new Caller().send(app, "GET /")).json.code, "internal_error");
  });

  test("Express charges once where two routers share the middleware", async (t) => {
    const limit = forExpress(patient);
    const app = await serve(t, express().use(express.Router().use(limit), express.Router().use(limit)));
    assert.equal((await new Caller().send(app, "GET /two")).headers["x-ratelimit-remaining"], "1");
  });

  test("Express's reading of a backslash escapes no limit", async (t) => {
    const routes = express().use(forExpress(patient));
    routes.get("/v1/mounted", (req, res) => res.end());
    const got = await new Caller().send(await serve(t, routes), "GET /v1\\mounted?page=2&#");
    assert.deepEqual([got.status, got.headers["x-ratelimit-remaining"]], [200, "8"]);
  });

  test("Express answers 500 if the body was read and not kept", async (t) => {
    const errors = [];
    const discard = (req, res, next) => req.resume().on("end", next);
    const limit = forExpress({ ...patient, whenDown: "allow", onError: (error) => errors.push(error.message) });
    const got = await new Caller().send(await serve(t, express().use(discard, limit)), "POST /account", { body: "{}" });
    assert.equal(got.status, 500);
    assert.match(errors.join(), /put the middleware before/);
  });

  test("Express settles a header that only writeHead was given", async (t) => {
    const caller = new Caller();
    const limit = forExpress(patient);
    const routes = express().use(limit, (req, res) => res.writeHead(200, { "X-Used": "7" }).end());
    await caller.send(await serve(t, routes), "GET /header");
    await limit.close();
    assert.equal(await caller.remaining(url, "GET /header", "header"), 993);
  });

  test("Fastify frees the slot of a handler that returns nothing after a hang-up", async (t) => {
    const caller = new Caller();
    const begun = gate();
    const app = Fastify().register(forFastify, { ...patient, hold: 3_600_000 });
    app.get("/slot", async (request, reply) => {
      begun.open();
      await once(reply.raw, "close");
      request.weir.setCost({ tokens: 50 });
      reply.code(204);
    });
    await app.ready();
    t.after(() => app.close());
    const request = caller.open({ url: await listen(t, app.server) }, "GET /slot");
    await begun;
    request.destroy();
    await eventually("the slot", async () => (await caller.remaining(url, "GET /slot", "tokens")) === 950);
  });

  test("Fastify works over HTTP/2, and with inject", async (t) => {
    const caller = new Caller();
    const app = Fastify({ http2: true }).register(forFastify, patient);
    app.post("/*", (request) => request.weir.setCost({ tokens: 10 }) ?? request.body);
    await app.ready();
    const session = http2.connect(await listen(t, app.server));
    const request = session.request({ ":method": "POST", ":path": "/account", ...asJSON });
    assert.deepEqual(await readJSON(request.end(JSON.stringify({ email: caller.id }))), { email: caller.id });
    session.destroy();

    const inject = (path, body) => app.inject({ method: "POST", path, headers: { "X-Caller": caller.id }, body });
    assert.equal((await inject("/account", { email: caller.id })).statusCode, 429);
    assert.deepEqual((await inject("/account", { email: `${caller.id}2` })).json(), { email: `${caller.id}2` });
    await inject("/tokens", {});
    await app.close();
    assert.equal(await caller.remaining(url, "GET /tokens", "tokens"), 990);
  });

  test("Hono works with app.request", async () => {
    const caller = new Caller();
    const limit = forHono(patient);
    const app = new Hono().use(limit).get("*", (c) => c.var.weir.setCost({ tokens: 10 }) ?? c.text("Hello"));
    const response = await app.request("/tokens", { headers: { "X-Caller": caller.id } });
    assert.equal(response.headers.get("X-RateLimit-Remaining"), "999");
    await limit.close();
    assert.equal(await caller.remaining(url, "GET /tokens", "tokens"), 990);
  });
});
