"use strict";
/**
 * Weir for Fastify 5.
 *
 *     await app.register(weir);
 *     app.get("/", (request) => `Hello, ${request.weir.tenant}`);
 */
Object.defineProperty(exports, "__esModule", { value: true });
exports.weir = void 0;
const body_js_1 = require("./body.js");
const client_js_1 = require("./client.js");
const headers_js_1 = require("./headers.js");
/**
 * A plugin that asks Weir about each request of the context that registers it. The caller's address follows
 * `trustProxy`. Closing the app waits for the settlements in flight.
 */
// eslint-disable-next-line @typescript-eslint/require-await -- so that a bad option rejects, and is not thrown
const weir = async (app, options) => {
    const client = new client_js_1.Client(options);
    if (!app.hasRequestDecorator("weir"))
        app.decorateRequest("weir");
    app.addHook("onClose", () => client.close());
    async function admit(request, reply) {
        const verdict = await client.decide(request, {
            method: request.method,
            path: request.originalUrl,
            host: request.host,
            ip: request.ip,
            headers: request.headers,
            hasBody: (0, body_js_1.hasBody)(request.raw),
            readBody: () => (0, body_js_1.readBody)(request.raw, request.body),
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
        return true;
    }
    // After an async hook, Fastify would go on to the handler if a refusal's caller had hung up.
    app.addHook("onRequest", (request, reply, done) => {
        admit(request, reply).then((admitted) => {
            if (admitted)
                done();
        }, done);
    });
};
exports.weir = weir;
// What fastify-plugin does: the hooks belong to the context that registers the plugin.
Object.assign(exports.weir, { [Symbol.for("skip-override")]: true, [Symbol.for("fastify.display-name")]: "weir-limit" });
/** Sets them on Node's response too, for a handler that writes to reply.raw. */
function setReplyHeaders(reply, headers) {
    const both = {
        getHeader: (name) => reply.getHeader(name),
        setHeader: (name, value) => reply.header(name, value).raw.setHeader(name, value),
    };
    (0, headers_js_1.setHeaders)(both, headers);
}
