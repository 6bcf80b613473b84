// Finds refusals by request id, or by tenant and time, and shows Weir's explanation of each.

import { call } from "./api.js";
import { fieldsOf, loader, withoutEmpty } from "./form.js";
import { subjectOf } from "./usage.js";
import { byId, cell, count, element, fillTable, numberCell, pageOf, say, small, when } from "./view.js";

const form = byId("find-refusals");
const minute = 60_000;
const exactly = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" });

// find looks five minutes each side of a minute that had no refusal, since people round, and clocks differ.
async function find({ id, tenant, at }) {
  const around = (margin) => call("GET", "v1/refusals", withoutEmpty({
    request_id: id,
    subject: tenant && subjectOf(tenant),
    from: at && new Date(Date.parse(at) - margin).toISOString(),
    to: at && new Date(Date.parse(at) + minute + margin).toISOString(),
  }));
  const found = await around(0);
  if (!at || found.refusals.length > 0 || found.not_sampled) return { ...found, id };
  return { ...(await around(5 * minute)), id, widened: true };
}

function summaryOf({ refusals, counts = [], id, next, widened, not_sampled, refused_at }) {
  if (not_sampled) return "That request was not kept, but its caller had refusals then that were only counted. These are its neighbours.";
  if (refusals.length > 0) {
    const found = next ? `These are the latest ${refusals.length}. Give a time for earlier ones.` : `Found ${refusals.length}.`;
    return widened ? `No refusal was kept in that very minute, so this looks five minutes each side. ${found}` : found;
  }
  if (refused_at) return `That id is from ${when(refused_at)}, and nothing of it is on record. One that is new can take a second to get there.`;
  if (id) return "No refusal with that id was kept. The request was allowed, or it came in a flood: try its tenant and time.";
  return counts.length > 0 ? "The refusals of that time were only counted." : "No refusal was found.";
}

const load = loader("why-result", find, (found) => {
  if (!found.error) say("why-result", summaryOf(found));
  const refusals = (found.not_sampled ? found.neighbours : found.refusals) ?? [];
  byId("refusals").replaceChildren(...refusals.map((refusal, i) => element("details", { open: i === 0 },
    element("summary", {}, `${exactly(refusal.time)}: ${refusal.status} ${refusal.code}`, small(refusal.subject)),
    ...refusal.explanation.map((sentence) => element("p", {}, sentence)),
    element("p", {}, small(`Request ${refusal.request_id}`)),
    refusal.tenant ? element("a", { href: pageOf("tenant", { name: refusal.tenant }) }, `Open ${refusal.tenant}`) : "",
  )));
  const counts = found.id && !found.not_sampled ? [] : (found.counts ?? []);
  byId("refusal-totals").hidden = counts.length === 0;
  fillTable("refusal-counts", counts, (n) => [n.subject, n.limit, n.code], (n) => [
    cell(n.subject || "Callers too many to count apart"),
    cell(n.limit ?? "", small(n.code)),
    numberCell(count(n.refused), small(`${count(n.sampled)} kept`)),
  ]);
});

export function openWhy(query) {
  for (const name of ["id", "tenant", "at"]) form.elements.namedItem(name).value = query[name] ?? "";
  load(fieldsOf(form));
}

// The search goes into the address, so that it can be sent to a colleague.
form.onsubmit = (event) => {
  event.preventDefault();
  history.replaceState(null, "", pageOf("why", withoutEmpty(fieldsOf(form))));
  load(fieldsOf(form));
};
