"use strict";
// Sending settlements, which no response waits for.
Object.defineProperty(exports, "__esModule", { value: true });
exports.Settler = void 0;
const promises_1 = require("node:timers/promises");
const connection_js_1 = require("./connection.js");
const path = "/v1/settle";
// A receipt counts once, so a settlement is safe to repeat.
const retryAfterMs = [100, 400, 1500];
class Settler {
    #connection;
    #timeoutMs;
    #report;
    #inFlight = new Set();
    /** For each address, when its settlements in flight are done, or have had their time. */
    #byAddress = new Map();
    constructor(connection, timeoutMs, report) {
        this.#connection = connection;
        this.#timeoutMs = timeoutMs;
        this.#report = report;
    }
    /** Starts a settlement. A failure goes to the error hook. */
    settle(settlement, ip) {
        const sending = this.#sendOrSalvage(settlement).then(() => void this.#inFlight.delete(sending));
        this.#inFlight.add(sending);
        const both = Promise.all([this.#byAddress.get(ip), sending]);
        const done = new Promise((resolve) => {
            const finish = () => {
                clearTimeout(timer);
                if (this.#byAddress.get(ip) === done)
                    this.#byAddress.delete(ip);
                resolve();
            };
            const timer = setTimeout(finish, this.#timeoutMs);
            void both.then(finish);
        });
        this.#byAddress.set(ip, done);
    }
    /** A caller's next request waits for this, or it could be refused for the slot that its last one held. */
    earlier(ip) {
        return this.#byAddress.get(ip);
    }
    /** Resolves when no settlement is in flight. */
    async drain() {
        while (this.#inFlight.size > 0)
            await Promise.all(this.#inFlight);
    }
    async #sendOrSalvage(settlement) {
        try {
            await this.#sendWithRetries(JSON.stringify(settlement));
        }
        catch (error) {
            this.#report(new Error(`settling a request: ${error.message}`, { cause: error }));
            if (error instanceof connection_js_1.DownError || !(settlement.cost ?? settlement.usage))
                return;
            // A cost that cannot be read must not keep a slot, or make a good login count.
            const { receipt, status, headers } = settlement;
            await this.#sendWithRetries(JSON.stringify({ receipt, status, headers })).catch(() => undefined);
        }
    }
    async #sendWithRetries(json) {
        for (const ms of retryAfterMs) {
            try {
                await this.#send(json);
                return;
            }
            catch (error) {
                if (!(error instanceof connection_js_1.DownError))
                    throw error;
            }
            await (0, promises_1.setTimeout)(ms);
        }
        await this.#send(json);
    }
    async #send(json) {
        const answer = await this.#connection.post(path, json, this.#timeoutMs);
        if (answer.status !== 200)
            throw this.#connection.errorFor(path, answer);
    }
}
exports.Settler = Settler;
