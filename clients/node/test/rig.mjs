// A real Weir, and a caller.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import http from "node:http";
import net from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

export const token = "a-token-for-these-tests";

/** Starts the program that WEIR_BINARY names, or else builds it from this checkout. */
export async function startWeir() {
  const dir = mkdtempSync(join(tmpdir(), "weir-node-"));
  const binary = process.env.WEIR_BINARY ?? join(dir, "weir");
  if (!process.env.WEIR_BINARY) {
    execFileSync("go", ["build", "-o", binary, "./cmd/weir"], { cwd: join(import.meta.dirname, "../../..") });
  }
  const args = ["serve", "--policy", "weir.yaml", "--token", token];
  args.push("--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0");
  const child = spawn(binary, args, { cwd: import.meta.dirname, env: {}, stdio: ["ignore", "ignore", "pipe"] });
  process.on("exit", () => {
    child.kill("SIGKILL");
    rmSync(dir, { recursive: true });
  });
  let log = "";
  const url = await new Promise((resolve, reject) => {
    child.on("exit", () => reject(new Error(`weir has ended:\n${log}`)));
    child.stderr.on("data", (text) => {
      log += text;
      const serving = /msg=serving listen=(\S+) /.exec(log);
      if (serving) resolve(`http://${serving[1]}`);
    });
  });
  child.unref();
  child.stderr.unref();
  return url;
}

/** Listens on a free port until the test ends, and returns the URL. */
export async function listen(t, server) {
  const sockets = new Set();
  server.on("connection", (socket) => sockets.add(socket.on("error", () => {})));
  t.after(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

/** Passes bytes on to Weir and counts them. It drops the connection of any call for which `drops` is true. */
export async function relay(t, to, drops = () => false) {
  const seen = { connections: 0, checks: 0, settlements: 0 };
  const server = net.createServer((near) => {
    seen.connections++;
    const far = net.connect(new URL(to).port, "127.0.0.1").on("error", () => near.destroy());
    far.pipe(near);
    near.on("close", () => far.destroy());
    near.on("data", (data) => {
      if (data.includes("POST /v1/check")) seen.checks++;
      if (data.includes("POST /v1/settle")) seen.settlements++;
      if (drops(data.toString(), seen)) near.destroy();
      else far.write(data);
    });
  });
  return { url: await listen(t, server), seen };
}

/** Someone with counts of their own. */
export class Caller {
  id = randomUUID();

  /** Starts a request such as "GET /path". A body that is a list is sent in chunks. */
  open(app, line, { headers, body, agent = false } = {}) {
    const [method, path] = line.split(" ");
    const request = http.request(app.url, { method, path, agent, headers: { "X-Caller": this.id, ...headers } });
    request.on("error", () => {});
    request.on("socket", (socket) => socket.on("error", () => {})); // an upload can fail after its answer
    if (!Array.isArray(body)) return request.end(body);
    request.setHeader("Transfer-Encoding", "chunked").flushHeaders();
    for (const chunk of body) request.write(chunk);
    return request.end();
  }

  async send(app, line, options) {
    const [response] = await once(this.open(app, line, options), "response");
    const text = (await buffer(response)).toString();
    const json = text && /json/.test(response.headers["content-type"]) ? JSON.parse(text) : undefined;
    return { status: response.statusCode, headers: response.headers, text, json };
  }

  /** Asks Weir itself what is left of a limit, at no cost to that limit. It is undefined after a refusal. */
  async remaining(weir, line, limit) {
    const [method, path] = line.split(" ");
    const check = { method, path, headers: { "X-Caller": this.id }, body: { model: "gpt-4o" }, cost: { [limit]: 0 } };
    const headers = { Authorization: `Bearer ${token}` };
    const { json } = await this.send({ url: weir }, "POST /v1/check", { headers, body: JSON.stringify(check) });
    return json.limits?.find(({ name }) => name === limit).remaining;
  }
}

export async function eventually(what, done) {
  const deadline = Date.now() + 20_000;
  while (!(await done())) {
    assert.ok(Date.now() < deadline, `waited in vain for ${what}`);
    await sleep(5);
  }
}

/** Returns a promise that the test resolves by calling its `open`. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return Object.assign(opened, { open });
}
