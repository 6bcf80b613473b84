"use strict";
Object.defineProperty(exports, "__esModule", { value: true });
exports.quietLog = quietLog;
const quietMs = 10_000;
const maxKinds = 16;
/** Returns an error hook that writes each message at most once in 10 seconds, and few messages in all. */
function quietLog() {
    const logged = new Set();
    return ({ message }) => {
        if (logged.has(message) || logged.size >= maxKinds)
            return;
        logged.add(message);
        setTimeout(() => logged.delete(message), quietMs).unref();
        console.error("weir-limit: %s", message);
    };
}
