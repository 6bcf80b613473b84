"use strict";
// What the three middlewares share. Each describes its request, and acts on the verdict.
Object.defineProperty(exports, "__esModule", { value: true });
exports.Client = void 0;
const admission_js_1 = require("./admission.js");
const body_js_1 = require("./body.js");
const connection_js_1 = require("./connection.js");
const ending_js_1 = require("./ending.js");
const headers_js_1 = require("./headers.js");
const log_js_1 = require("./log.js");
const refusal_js_1 = require("./refusal.js");
const settler_js_1 = require("./settler.js");
const checkPath = "/v1/check";
const hourMs = 3_600_000;
/** The caller hung up before the handler's turn, so the handler is not run. */
const gone = { outcome: "gone" };
class Client {
    #options;
    #timeoutMs;
    #holdMs;
    #onError;
    #connection;
    #settler;
    #admitted = new WeakSet();
    /** Requests whose callers have hung up, and whose handlers are still at work. */
    #abandoned = new Set();
    constructor(options) {
        if (![undefined, "refuse", "allow"].includes(options.whenDown)) {
            throw new TypeError('weir-limit: whenDown must be "refuse" or "allow"');
        }
        this.#options = options;
        this.#timeoutMs = milliseconds("timeout", options.timeout ?? 5000);
        this.#holdMs = milliseconds("hold", options.hold ?? 60_000);
        this.#onError = options.onError ?? (0, log_js_1.quietLog)();
        const { WEIR_URL: url, WEIR_TOKEN: token } = process.env;
        const address = options.url ?? (url || "http://127.0.0.1:8080");
        this.#connection = new connection_js_1.Connection(address, (options.token ?? token)?.trim());
        this.#settler = new settler_js_1.Settler(this.#connection, this.#timeoutMs, this.#report);
    }
    /** Reports whether the request has passed already, as when two routers share one middleware. */
    hasAdmitted(request) {
        return this.#admitted.has(request);
    }
    /** Asks Weir about a request. If it is admitted, it is settled when it ends. */
    async decide(request, exchange) {
        const ending = new ending_js_1.Ending(exchange.response);
        const check = {
            method: exchange.method,
            path: exchange.path,
            host: exchange.host,
            ip: exchange.ip,
            headers: (0, headers_js_1.asSent)(exchange.headers),
            attributes: this.#options.attributes && (await this.#options.attributes(request)),
            cost: this.#options.cost && (await this.#options.cost(request)),
            hold: `${this.#holdMs}ms`,
            has_body: exchange.hasBody,
            caller_waits: true,
        };
        await this.#settler.earlier(exchange.ip);
        // A closed socket has no address, and would be charged to all callers who have none.
        if (ending.gone)
            return gone;
        let answer;
        try {
            answer = await this.#ask(check, this.#timeoutMs);
        }
        catch (error) {
            const refusal = this.#refusalFor(error);
            if (refusal !== refusal_js_1.unavailable || this.#options.whenDown !== "allow")
                return refusal;
            this.#admitted.add(request);
            return { outcome: "admitted", admission: (0, admission_js_1.admission)(undefined, {}), headers: [], ending };
        }
        if ((0, headers_js_1.decisionIn)(answer.rawHeaders) === "body-needed")
            answer = await this.#askWithBody(check, exchange);
        if ("outcome" in answer)
            return answer;
        if ((0, headers_js_1.decisionIn)(answer.rawHeaders) !== "allowed") {
            const headers = (0, headers_js_1.refusalHeaders)(answer.rawHeaders);
            return { outcome: "refused", status: answer.status, headers, body: answer.body };
        }
        this.#admitted.add(request);
        return this.#admit(answer, exchange, ending);
    }
    async close() {
        for (const ending of this.#abandoned)
            ending.end();
        await this.#settler.drain();
        this.#connection.close();
    }
    /** Returns an answer that is about the caller, and throws for any other. */
    async #ask(check, timeoutMs) {
        const answer = await this.#connection.post(checkPath, JSON.stringify(check), timeoutMs);
        if ((0, headers_js_1.decisionIn)(answer.rawHeaders) === undefined)
            throw this.#connection.errorFor(checkPath, answer);
        return answer;
    }
    /** Weir has just answered, so a failure here may be the body's doing. It refuses, whatever whenDown says. */
    async #askWithBody(check, exchange) {
        if (Number(exchange.headers["content-length"]) > body_js_1.maxBodyBytes)
            return refusal_js_1.tooLarge;
        let body;
        try {
            body = await exchange.readBody();
        }
        catch (error) {
            if (error instanceof body_js_1.BodyGoneError)
                return this.#refusalFor(error);
            throw error;
        }
        if (!body)
            return gone;
        if (body.bytes.length > body_js_1.maxBodyBytes)
            return refusal_js_1.tooLarge;
        const headers = body.contentType === undefined
            ? check.headers
            : { ...check.headers, "content-type": body.contentType, "content-encoding": undefined };
        // Weir may count the tokens of all of it, so each MiB gets a second more.
        const timeoutMs = this.#timeoutMs + Math.floor((body.bytes.length / (1 << 20)) * 1000);
        const withBody = { ...check, headers, has_body: false, body_base64: body.bytes.toString("base64") };
        return this.#ask(withBody, timeoutMs).catch((error) => this.#refusalFor(error));
    }
    async #admit(answer, exchange, ending) {
        const allowed = JSON.parse(answer.body.toString());
        const reported = {};
        if (allowed.delay_ms && !ending.gone)
            await ending.sleep(allowed.delay_ms);
        ending.follow(this.#holdMs * 0.9, // leaves time to settle before the receipt expires
        (status) => {
            this.#abandoned.delete(ending);
            this.#settle(allowed, reported, status, exchange);
        }, () => this.#abandoned.add(ending));
        if (ending.gone) {
            ending.end();
            return gone;
        }
        if (allowed.settle_headers && exchange.response)
            (0, headers_js_1.keepHeaders)(exchange.response);
        const headers = (0, headers_js_1.quotaHeaders)(answer.rawHeaders);
        return { outcome: "admitted", admission: (0, admission_js_1.admission)(allowed, reported), headers, ending };
    }
    #settle(allowed, reported, status, exchange) {
        const { cost, usage } = reported;
        reported.onLate = this.#reportLate;
        if (!allowed.settle && !allowed.settle_headers && !cost && !usage)
            return;
        const headers = {};
        for (const name of allowed.settle_headers ?? []) {
            const value = exchange.responseHeader(name);
            if (value !== undefined && value !== null)
                headers[name] = String(value);
        }
        // Node sends a status of up to 999, and Weir takes none over 599.
        const settlement = { receipt: allowed.receipt, status: status && Math.min(status, 599), cost, usage, headers };
        this.#settler.settle(settlement, exchange.ip);
    }
    #refusalFor(error) {
        this.#report(error);
        return error instanceof connection_js_1.DownError ? refusal_js_1.unavailable : refusal_js_1.misconfigured;
    }
    #reportLate = () => {
        this.#report(new Error("a cost or usage was set after its request had ended, and was not charged"));
    };
    /** A hook that throws must not change a verdict, or end the process. */
    #report = (error) => {
        new Promise((resolve) => {
            resolve(this.#onError(error));
        }).catch((thrown) => {
            console.error("weir-limit: onError failed:", thrown);
        });
    };
}
exports.Client = Client;
function milliseconds(option, value) {
    if (!Number.isInteger(value) || value < 1 || value > hourMs) {
        throw new TypeError(`weir-limit: ${option} must be a whole number of milliseconds, from 1 to ${hourMs}`);
    }
    return value;
}
