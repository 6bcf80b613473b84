// The list of overrides, and removing one.

import { call } from "./api.js";
import { ask, closeQuestion, recheckQuestion, tell } from "./question.js";
import { lookedUp, refreshUsage } from "./usage.js";
import { byId, cell, count, element, fillTable, link, numberCell, say, small, when } from "./view.js";

const interval = 10_000;
let shown = 50;
let list = null; // null while it is not known
let latestCall = 0;
let latestRefresh = null;
let due = 0; // when to ask again, by Weir's clock
let skew = 0;
let keeper = "Redis"; // of the overrides
let keeperAvailable = true;

// overrideEvents has "change" whenever the list has been asked for.
export const overrideEvents = new EventTarget();

// stackOf returns the overrides with the limit and subject of o, or null if they are not known.
export const stackOf = (o) => list?.filter(({ limit, subject }) => limit === o.limit && subject === o.subject) ?? null;

export const numbersOf = (o) => [
  o.unlimited && "unlimited", o.rate, o.quota, o.burst && `burst ${o.burst}`,
  o.max_wait && `wait up to ${o.max_wait}`, o.concurrency && `${o.concurrency} at once`,
  o.overage && `overage ${o.overage}`, o.boost && "boost",
].filter(Boolean).join(", ");

export const termsOf = (o) => `${numbersOf(o)} until ${o.expires ? when(o.expires) : "removed"}`;

export function followStore({ now, store }) {
  skew = Date.parse(now) - Date.now();
  const available = store.database ? store.database === "available" : store.available;
  if (available !== keeperAvailable) due = 0;
  keeperAvailable = available;
  keeper = store.database ? "The database" : "Redis";
}

export const overridesAreDue = () => Date.now() + skew >= due;

// refreshOverrides resolves once the list is at least as new as this call.
export const refreshOverrides = () => (latestRefresh = readOverrides(++latestCall));

async function readOverrides(thisCall) {
  const began = Date.now() + skew;
  const answer = await call("GET", "v1/overrides").catch((error) => ({ error }));
  if (thisCall !== latestCall) return latestRefresh;
  list = answer.overrides ?? null;
  // A start or an end changes what is in force, so the list is read again then.
  const changes = (list ?? []).flatMap((o) => [o.state === "scheduled" && o.starts, o.expires]).filter(Boolean);
  due = changes.reduce((first, time) => Math.min(first, Date.parse(time)), began + (list ? interval : 0));
  showOverrides();
  if (answer.error) say("no-overrides", "Whether there are any is not known.");
  else if (answer.stale) say("no-overrides", "Whether there are any now is not known. This instance last read none.");
  else say("no-overrides", "There are none.");
  if (answer.error) say("overrides-note", answer.error.message, "bad");
  else if (answer.stale) say("overrides-note", `${keeper} did not answer, so this is the instance's own copy.`, "bad");
  else if (answer.durable) say("overrides-note", "");
  else say("overrides-note", "Overrides end when Weir stops. Start it with --data or --store to keep them.");
  recheckQuestion();
  overrideEvents.dispatchEvent(new Event("change"));
}

// showOverrides keeps each stack together. The customer who was looked up comes first, and then the newest.
export function showOverrides() {
  const wanted = lookedUp().split(",");
  const stacks = [...Map.groupBy(list ?? [], (o) => `${o.limit} ${o.subject}`).values()].map((stack) => ({
    stack,
    isWanted: stack[0].subject.split(",").some((part) => wanted.includes(part)),
    created: Math.max(...stack.map((o) => Date.parse(o.created))),
  }));
  stacks.sort((a, b) => b.isWanted - a.isWanted || b.created - a.created);
  const all = stacks.flatMap(({ stack }) => stack);
  fillTable("overrides", all.slice(0, shown), (o) => o.id, cellsOf);
  byId("more-overrides").hidden = all.length <= shown;
  say("more-overrides", `Show more: these are ${count(shown)} of ${count(all.length)}`);
}

function cellsOf(o) {
  const remove = link("Remove", () => confirmRemoval(o));
  remove.ariaLabel = `Remove the override of ${o.limit} for ${o.subject}: ${termsOf(o)}`;
  const states = {
    active: "In force",
    covered: "Covered by another",
    scheduled: `Starts ${when(o.starts)}`,
    ignored: "Ignored: the policy has changed",
  };
  return [
    cell(o.subject, small(o.by ? `${o.reason} (${o.by})` : o.reason)),
    cell(o.limit, small(numbersOf(o)), small(o.below_plan ? `below the ${o.below_plan} plan` : "", "bad")),
    cell(
      element("span", { className: o.state === "active" ? "good" : "" }, states[o.state]),
      small(`until ${o.expires ? when(o.expires) : "removed"}`),
    ),
    numberCell(remove),
  ];
}

// confirmRemoval removes nothing once the stack has changed. The operator may be about to confirm what they last read,
// so they must choose again.
function confirmRemoval(o) {
  const idsOf = (stack) => stack?.map(({ id }) => id).sort().join();
  const chosenFrom = idsOf(stackOf(o));
  const hasChanged = () => list !== null && idsOf(stackOf(o)) !== chosenFrom;
  ask({
    title: `Remove the override of ${o.limit} for ${o.subject}?`,
    detail: `You chose: ${termsOf(o)}.`,
    verb: "Remove",
    recheck() {
      if (!hasChanged()) return;
      const stack = stackOf(o);
      const stays = stack.some(({ id }) => id === o.id);
      tell([
        stays ? "This customer's overrides have changed." : "This override has changed or ended.",
        `Nothing was removed. There is now: ${stack.map(termsOf).join("; ") || "none"}.`,
      ].join(" "), { final: true });
    },
    async act(audit) {
      await refreshOverrides();
      if (hasChanged()) return;
      try {
        await call("DELETE", "v1/overrides", { id: o.id, ...audit });
        closeQuestion("overrides-title");
      } catch (error) {
        tell(error.message);
      }
      await Promise.all([refreshOverrides(), refreshUsage()]);
    },
  });
}

byId("more-overrides").onclick = () => {
  shown *= 4;
  showOverrides();
};
