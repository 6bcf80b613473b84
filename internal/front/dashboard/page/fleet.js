// The instances of the fleet, and the tenants that are closest to their limits.

import { amount, bar, byId, cell, count, duration, element, fillTable, link, numberCell, percent, say, small, some } from "./view.js";

const shortList = 8;
let showsAll = false;

// showFleet draws an answer of /v1/fleet. A click on a tenant goes to pick.
export function showFleet(fleet, pick) {
  say("scope", describeScope(fleet), fleet.scope === "cut_off" ? "bad" : "");
  byId("instances-card").hidden = fleet.scope !== "fleet";
  showInstances(fleet);

  byId("closest-card").hidden = fleet.scope === "single" && fleet.closest.length === 0;
  fillTable("closest", fleet.closest, (row) => [row.subject, row.name], (row) => standingCells(row, pick));
  say("no-closest", fleet.scope === "cut_off" ? "Their counts are in Redis, which is away." : "No tenant has used a limit yet.");
}

function describeScope({ scope, region, instances }) {
  if (scope === "single") return "";
  if (scope === "cut_off") return `This instance alone (${instances[0].name}), since the fleet cannot be reached through Redis`;
  const size = some(instances.filter(({ silent }) => !silent).length, "instance");
  return region ? `The fleet in ${region}, ${size}. Other regions are not shown.` : `The whole fleet, ${size}`;
}

// fillInstances shows the first rows, with a button for the rest.
function fillInstances(rows, now) {
  fillTable("instances", showsAll ? rows : rows.slice(0, shortList), (row) => row.id, (row) => instanceCells(row, now));
  const button = byId("all-instances");
  button.hidden = rows.length <= shortList;
  say(button.id, showsAll ? "Show fewer" : `Show all ${count(rows.length)}`);
  button.onclick = () => {
    showsAll = !showsAll;
    fillInstances(rows, now);
  };
}

// tally returns how many of the values there are of each.
function tally(values) {
  const counts = new Map();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return counts;
}

// differs is true of every value but the commonest, and of all if there is a tie.
const differs = (counts, value) => counts.has(value) && [...counts].some(([other, n]) => other !== value && n >= counts.get(value));

function showInstances({ instances, unlisted }) {
  const heard = instances.filter(({ silent }) => !silent);
  const policies = tally(heard.map(({ policy }) => policy.fingerprint));
  const versions = tally(heard.map(({ version }) => version));
  const names = tally(instances.map(({ name }) => name));
  const failed = heard.filter(({ policy }) => policy.reload_failed).length;
  const starting = heard.filter((instance) => instance.starting).length;
  const faults = [
    policies.size > 1 && "Policies differ",
    versions.size > 1 && "Versions differ",
    failed > 0 && `${some(failed, "reload")} failed`,
    starting > 0 && `${count(starting)} not ready`,
    heard.length < instances.length && `${count(instances.length - heard.length)} silent`,
  ].filter(Boolean);
  say("agreement", faults.join(" · ") || (heard.length > 1 ? "Same policy and version" : ""), faults.length ? "bad" : "good");
  byId("agreement").hidden = !byId("agreement").textContent;

  const now = Date.parse(instances.find(({ self }) => self).seen);
  const rows = instances.map((instance) => ({
    ...instance,
    label: instance.name && names.get(instance.name) === 1 ? instance.name : `${instance.name} #${instance.id.slice(0, 4)}`,
    oddPolicy: !instance.silent && differs(policies, instance.policy.fingerprint),
    oddVersion: !instance.silent && differs(versions, instance.version),
  }));
  // In a long list, those that need a look come first.
  const troubled = (row) => row.silent || row.starting || row.oddPolicy || row.oddVersion || row.policy.reload_failed || storeFault(row.store) !== "";
  if (rows.length > shortList) rows.sort((a, b) => troubled(b) - troubled(a));
  fillInstances(rows, now);
  say("instances-note", unlisted ? `Left out: ${some(unlisted, "other program")} counting in this Redis with no dashboard.` : "");
}

const mark = (text) => element("span", { className: "mark bad" }, text);

function storeFault({ state, database }) {
  if (state === "catching_up") return "Catching up";
  if (state !== "available") return "Redis is failing";
  return database === "unavailable" ? "Database is away" : "";
}

function instanceCells(row, now) {
  const { policy, store, last_minute: traffic } = row;
  const since = (time) => duration(Math.max(0, (now - Date.parse(time)) / 1000));
  const requests = traffic.allowed + traffic.refused;
  const life = row.silent ? small(`heard ${since(row.seen)} ago`) : small(`${row.self ? "this one, " : ""}up ${since(row.started)}`);
  const fault = storeFault(store);
  const remarks = [
    store.mean_millis > 0 && `${store.mean_millis.toFixed(2)} ms`,
    store.degraded > 0 && `${count(store.degraded)} decided without Redis`,
  ];
  const storeCell = () => cell(
    element("span", { className: `status ${fault ? "bad" : "good"}` }, fault || "Answering"),
    small(remarks.filter(Boolean).join(", ")),
  );
  return [
    cell(row.label, row.silent ? mark("silent") : "", row.starting && !row.silent ? mark("not ready") : "", life),
    cell(row.version, row.oddVersion ? mark("differs") : ""),
    cell(
      element("code", {}, policy.fingerprint), row.oddPolicy ? mark("differs") : "",
      small(`loaded ${since(policy.loaded)} ago`), policy.reload_failed ? small("the latest reload failed", "bad") : "",
    ),
    row.silent ? cell("–") : storeCell(),
    row.silent ? numberCell("–") : numberCell(some(requests, "request"), small(`${percent(traffic.refused, requests)} refused`)),
  ];
}

function standingCells(row, pick) {
  const figure = (n) => amount(row.currency && n >= 1 ? Math.round(n * 100) / 100 : n, row.currency);
  const remarks = [row.name, row.plan, row.overridden && "overridden", row.credits && "credits"];
  const series = row.used >= row.limit ? "refused" : "allowed";
  return [
    cell(link(row.subject, () => pick({ ...row, limit: row.name })), small(remarks.filter(Boolean).join(" · "))),
    numberCell(`${figure(row.used)} of ${figure(row.limit)}`, bar(row.used, row.limit, series)),
  ];
}
