"use strict";
// Calls to Weir, over connections that are kept alive.
var __importDefault = (this && this.__importDefault) || function (mod) {
    return (mod && mod.__esModule) ? mod : { "default": mod };
};
Object.defineProperty(exports, "__esModule", { value: true });
exports.Connection = exports.DownError = void 0;
const node_http_1 = __importDefault(require("node:http"));
const node_https_1 = __importDefault(require("node:https"));
const node_url_1 = require("node:url");
// Weir closes an idle connection after two minutes, and load balancers after one. A check is never sent twice,
// so it must not meet a connection that the other side is closing.
const idleMs = 30_000;
// An answer can repeat a caller's header, which must not make it unreadable.
const maxHeaderSize = 1 << 20;
/** Weir gave no answer: there was no connection, the time ran out, or a load balancer said so. */
class DownError extends Error {
}
exports.DownError = DownError;
class Connection {
    #origin;
    #request;
    #agent;
    #target;
    #prefix;
    #headers;
    constructor(address, token) {
        const url = URL.canParse(address) ? new URL(address) : undefined;
        if (url?.protocol !== "http:" && url?.protocol !== "https:") {
            throw new TypeError("weir-limit: url, or WEIR_URL, must start with http:// or https://");
        }
        if (url.username || url.password || url.search) {
            throw new TypeError("weir-limit: url, or WEIR_URL, cannot have a password or a query; give token or WEIR_TOKEN");
        }
        const scheme = url.protocol === "https:" ? node_https_1.default : node_http_1.default;
        this.#origin = url.origin;
        this.#request = scheme.request;
        this.#agent = new scheme.Agent({ keepAlive: true, timeout: idleMs });
        this.#target = (0, node_url_1.urlToHttpOptions)(url);
        this.#prefix = url.pathname.replace(/\/$/, "");
        this.#headers = ["Host", url.host, "Content-Type", "application/json"];
        if (token) {
            // Later, this would fail each call and look like an outage.
            node_http_1.default.validateHeaderValue("token", token);
            this.#headers.push("Authorization", `Bearer ${token}`);
        }
    }
    /** Sends JSON once, and returns the answer whatever its status. */
    post(path, json, timeoutMs) {
        return new Promise((resolve, reject) => {
            const request = this.#request({
                agent: this.#agent,
                hostname: this.#target.hostname,
                port: this.#target.port,
                method: "POST",
                path: this.#prefix + path,
                headers: [...this.#headers, "Content-Length", String(Buffer.byteLength(json))],
                maxHeaderSize,
            });
            let answered = false;
            const fail = (cause) => {
                if (answered)
                    return;
                clearTimeout(timer);
                request.destroy();
                if (cause.code === "EPROTO" || /CERT|SSL|TLS|SIGNATURE/.test(cause.code ?? "")) {
                    reject(new Error(`${this.#origin} failed its TLS handshake: ${cause.message}`, { cause }));
                }
                else if (cause.code?.startsWith("HPE_")) {
                    reject(new Error(`${this.#origin} does not speak HTTP`, { cause }));
                }
                else {
                    reject(new DownError(`Weir at ${this.#origin} is down: ${cause.code ?? cause.message}`, { cause }));
                }
            };
            // Timers run before sockets are read. If it was the app that stalled, the answer is waiting.
            const timer = setTimeout(() => setImmediate(fail, new Error("no answer within the timeout")), timeoutMs);
            request.on("error", fail);
            request.on("response", (response) => {
                const chunks = [];
                response.on("error", fail);
                response.on("data", (chunk) => chunks.push(chunk));
                response.on("end", () => {
                    answered = true;
                    clearTimeout(timer);
                    resolve({ status: response.statusCode ?? 0, rawHeaders: response.rawHeaders, body: Buffer.concat(chunks) });
                });
            });
            request.end(json);
        });
    }
    /** Explains an answer that is about the call, and not about the caller. */
    errorFor(path, answer) {
        const message = `${this.#origin}${this.#prefix}${path} answered ${answer.status}${detailOf(answer)}`;
        return [502, 503, 504].includes(answer.status) ? new DownError(message) : new Error(message);
    }
    close() {
        this.#agent.destroy();
    }
}
exports.Connection = Connection;
function detailOf(answer) {
    try {
        const { code, detail } = JSON.parse(answer.body.toString());
        if (typeof code === "string" && typeof detail === "string")
            return ` ${code}: ${detail.slice(0, 500)}`;
    }
    catch {
        // It is not one of Weir's errors.
    }
    return ", and not as Weir's decision service does";
}
