import type { Admission, Cost, Limit } from "./types.js";

/** The body of /v1/check's answer to a request that is allowed. */
export interface Allowed {
  receipt: string;
  limits: Limit[];
  caller?: { tenant?: string; user?: string; key?: string; plan?: string; attributes?: Record<string, string> };
  delay_ms?: number;
  settle?: boolean;
  settle_headers?: string[];
}

/** What a handler has reported. */
export interface Reported {
  cost?: Cost;
  usage?: object;
  /** Set once the request has ended, and called if a report comes after that. */
  onLate?: () => void;
  /** Is called at each report, even of nothing, since that shows a handler at work. */
  onReport?: () => void;
}

/** Returns what a handler is given. It has no receipt, so an app may log it. */
export function admission(allowed: Allowed | undefined, reported: Reported): Admission {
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
      reported.onReport?.();
      reported.cost = { ...reported.cost, ...cost };
      reported.onLate?.();
    },
    setUsage(usage) {
      reported.onReport?.();
      // Most events of a stream have none, and Anthropic's last has only some of the fields.
      if (!usage) return;
      const given = Object.entries(usage).filter(([, value]) => value !== null && value !== undefined);
      reported.usage = { ...reported.usage, ...Object.fromEntries(given) };
      reported.onLate?.();
    },
  };
}
