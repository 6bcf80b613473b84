// One app of the benchmark. servers.go says which, in the environment.

import { Redis } from "ioredis";
import { RateLimiterRedis } from "rate-limiter-flexible";

const { FRAMEWORK, LIMITER, ADDRESS, LIMITS, AMOUNT, WEIR_URL, REDIS_URL } = process.env;
const [host, port] = ADDRESS.split(":");
const names = LIMITS.split(",");

const weirs = async (framework) => (await import(`../../clients/node/dist/${framework}.js`)).weir;
const consume = LIMITER === "none" || LIMITER === "weir" ? undefined : await openPeer();

/** Returns a function that charges a key, and gives the headers that Weir would. */
async function openPeer() {
  const storeClient = new Redis(REDIS_URL, { enableOfflineQueue: false, lazyConnect: true });
  await storeClient.connect();
  const limiters = names.map(
    (keyPrefix) => new RateLimiterRedis({ storeClient, keyPrefix, points: Number(AMOUNT), duration: 3600 }),
  );
  const policy = names.map((name) => `"${name}";q=${AMOUNT};w=3600`).join(", ");
  const item = ({ remainingPoints, msBeforeNext }, i) => {
    const reset = Math.ceil(msBeforeNext / 1000);
    return `"${names[i]}";r=${remainingPoints};t=${reset};a=${remainingPoints};w=${reset}`;
  };
  return async (key) => {
    let results = [];
    if (LIMITER === "at-once") {
      results = await Promise.all(limiters.map((limiter) => limiter.consume(key)));
    } else {
      for (const limiter of limiters) results.push(await limiter.consume(key));
    }
    return {
      "X-RateLimit-Limit": AMOUNT,
      "X-RateLimit-Remaining": String(results[0].remainingPoints),
      "X-RateLimit-Reset": String(Math.ceil((Date.now() + results[0].msBeforeNext) / 1000)),
      "X-RateLimit-Resource": names[0],
      "RateLimit-Policy": policy,
      RateLimit: results.map(item).join(", "),
    };
  };
}

const frameworks = {
  async Express() {
    const app = (await import("express")).default();
    if (LIMITER === "weir") app.use((await weirs("express"))({ url: WEIR_URL }));
    if (consume) {
      app.use(async (req, res, next) => {
        res.set(await consume(req.headers["x-caller"]));
        next();
      });
    }
    app.get("/", (req, res) => res.json({ ok: true }));
    app.listen(Number(port), host);
  },

  async Fastify() {
    const app = (await import("fastify")).default();
    if (LIMITER === "weir") await app.register(await weirs("fastify"), { url: WEIR_URL });
    if (consume) {
      app.addHook("onRequest", async (request, reply) => {
        reply.headers(await consume(request.headers["x-caller"]));
      });
    }
    app.get("/", async () => ({ ok: true }));
    await app.listen({ port: Number(port), host });
  },

  async Hono() {
    const app = new (await import("hono")).Hono();
    if (LIMITER === "weir") app.use((await weirs("hono"))({ url: WEIR_URL }));
    if (consume) {
      app.use(async (c, next) => {
        // On Node's own response, as Weir's middleware does, which is quicker than c.header.
        const headers = await consume(c.req.header("x-caller"));
        for (const name in headers) c.env.outgoing.setHeader(name, headers[name]);
        await next();
      });
    }
    app.get("/", (c) => c.json({ ok: true }));
    (await import("@hono/node-server")).serve({ fetch: app.fetch, port: Number(port), hostname: host });
  },
};

await frameworks[FRAMEWORK]();
