"use strict";
/**
 * Weir for Hono, on Node with @hono/node-server.
 *
 *     app.use(weir());
 *     app.get("/", (c) => c.text(`Hello, ${c.var.weir.tenant}`));
 */
Object.defineProperty(exports, "__esModule", { value: true });
exports.weir = weir;
const body_js_1 = require("./body.js");
const client_js_1 = require("./client.js");
const headers_js_1 = require("./headers.js");
/** Returns a middleware that asks Weir about each request. */
function weir(options = {}) {
    const client = new client_js_1.Client(options);
    const middleware = async (c, next) => {
        if (client.hasAdmitted(c))
            return next();
        const { incoming, outgoing } = (c.env ?? {});
        // Hono routes by the parsed URL, and app.mount takes the prefix off c.req.url.
        const url = new URL(incoming?.url?.startsWith("/") ? `http://host${incoming.url}` : c.req.url);
        const verdict = await client.decide(c, {
            method: c.req.method,
            path: url.pathname + url.search,
            host: new URL(c.req.url).host,
            ip: (options.ip && (await options.ip(c))) ?? incoming?.socket.remoteAddress,
            headers: c.req.header(),
            hasBody: incoming ? (0, body_js_1.hasBody)(incoming) : c.req.raw.body !== null,
            readBody: () => readBody(c.req),
            response: outgoing,
            responseHeader: (name) => (c.finalized ? c.res.headers.get(name) : undefined),
        });
        if (verdict.outcome === "gone")
            return c.body(null, 400);
        if (verdict.outcome === "refused") {
            setContextHeaders(c, verdict.headers);
            return c.newResponse(new Uint8Array(verdict.body), verdict.status);
        }
        c.set("weir", verdict.admission);
        // On Node's response they reach the caller whatever is thrown, and Hono need not copy its Response.
        let later = verdict.headers;
        if (outgoing) {
            const own = verdict.headers.filter(([name]) => !(0, headers_js_1.isShared)(name));
            (0, headers_js_1.setHeaders)(outgoing, own);
            later = verdict.headers.filter(([name]) => (0, headers_js_1.isShared)(name));
        }
        try {
            await next();
            setContextHeaders(c, later);
        }
        finally {
            verdict.ending.returned(c.finalized ? c.res.status : undefined);
        }
    };
    return Object.assign(middleware, { close: () => client.close() });
}
function setContextHeaders(c, headers) {
    for (const [name, value] of headers)
        c.header(name, value, { append: (0, headers_js_1.isShared)(name) });
}
/** Reads the body, and gives the request a new one with the same bytes. */
async function readBody(request) {
    if (request.raw.bodyUsed || Object.keys(request.bodyCache).length > 0)
        return cachedBody(request);
    if (!request.raw.body)
        return { bytes: Buffer.alloc(0) };
    const chunks = [];
    let size = 0;
    try {
        // Cancelling the stream would close the connection before a refusal could be sent.
        for await (const chunk of request.raw.body.values({ preventCancel: true })) {
            chunks.push(chunk);
            size += chunk.length;
            if (size > body_js_1.maxBodyBytes)
                break;
        }
    }
    catch {
        return undefined; // the caller hung up, or broke off its body
    }
    const bytes = Buffer.concat(chunks);
    request.raw = new Request(request.raw, { body: bytes });
    return { bytes };
}
/** Returns the body that Hono has kept, since an earlier middleware read it. */
async function cachedBody(request) {
    const [first] = Object.keys(request.bodyCache);
    if (first === undefined)
        throw new body_js_1.BodyGoneError();
    if (first !== "formData")
        return { bytes: Buffer.from(await request.arrayBuffer()) };
    // Only the fields were kept, and written out again they have a new boundary.
    const form = new Response(await request.formData());
    const contentType = form.headers.get("content-type") ?? "";
    return { bytes: Buffer.from(await form.arrayBuffer()), contentType };
}
