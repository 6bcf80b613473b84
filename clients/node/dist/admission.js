"use strict";
Object.defineProperty(exports, "__esModule", { value: true });
exports.admission = admission;
/** Returns what a handler is given. It has no receipt, so an app may log it. */
function admission(allowed, reported) {
    const caller = allowed?.caller;
    return {
        checked: allowed !== undefined,
        tenant: caller?.tenant,
        user: caller?.user,
        key: caller?.key,
        plan: caller?.plan,
        attributes: caller?.attributes ?? {},
        limits: allowed?.limits ?? [],
        setCost(cost) {
            reported.cost = { ...reported.cost, ...cost };
            reported.onLate?.();
        },
        setUsage(usage) {
            // Most events of a stream have none.
            if (!usage)
                return;
            reported.usage = usage;
            reported.onLate?.();
        },
    };
}
