"use strict";
/**
 * Weir for Express 4 and 5.
 *
 *     app.use(weir());
 *     app.get("/", (req, res) => res.send(`Hello, ${req.weir.tenant}`));
 */
Object.defineProperty(exports, "__esModule", { value: true });
exports.weir = weir;
const body_js_1 = require("./body.js");
const client_js_1 = require("./client.js");
const headers_js_1 = require("./headers.js");
/** Returns a middleware that asks Weir about each request. The caller's address follows `trust proxy`. */
function weir(options = {}) {
    const client = new client_js_1.Client(options);
    async function admit(req, res) {
        if (client.hasAdmitted(req))
            return true;
        const verdict = await client.decide(req, {
            method: req.method,
            path: routedPath(req.originalUrl),
            host: req.hostname,
            ip: req.ip,
            headers: req.headers,
            hasBody: (0, body_js_1.hasBody)(req),
            readBody: () => (0, body_js_1.readBody)(req, req.body),
            response: res,
            responseHeader: (name) => res.getHeader(name),
        });
        if (verdict.outcome === "gone")
            return false;
        (0, headers_js_1.setHeaders)(res, verdict.headers);
        if (verdict.outcome === "refused") {
            res.statusCode = verdict.status;
            res.end(verdict.body);
            req.resume(); // Node discards only a body that nobody has begun to read
            return false;
        }
        req.weir = verdict.admission;
        return true;
    }
    // Express 4 does not look at a promise.
    const middleware = (req, res, next) => {
        admit(req, res).then((admitted) => {
            if (admitted)
                next();
        }, next);
    };
    return Object.assign(middleware, { close: () => client.close() });
}
/** In a target that has one of these characters, Express routes a backslash as a slash. Weir must see that route. */
function routedPath(target) {
    return /[#\s]/.test(target) ? target.replace(/^[^?]*/, (path) => path.replaceAll("\\", "/")) : target;
}
