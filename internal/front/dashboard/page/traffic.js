// The traffic of the fleet, or of this instance if it is alone.

import { drawChart } from "./chart.js";
import { bar, cell, count, fillTable, link, numberCell, percent, say, small } from "./view.js";

// showTraffic draws an answer of /v1/fleet. A click on a caller goes to pick.
export function showTraffic({ traffic, instances }, pick) {
  const { total, timeline, plans, shadows, refused, would_refuse: warned } = traffic;
  // A rate is over the time for which there has been an instance to count.
  const uptimes = instances.map(({ started, seen }) => (Date.parse(seen) - Date.parse(started)) / 1000);
  const first = timeline.findIndex((second) => second.allowed + second.refused > 0);
  const elapsed = Math.min(timeline.length, Math.max(1, first < 0 ? 0 : timeline.length - first, ...uptimes));
  say("allowed", count(total.allowed));
  say("allowed-note", `${count(total.allowed / elapsed)} a second`);
  say("refused", count(total.refused));
  say("refused-note", `${percent(total.refused, total.allowed + total.refused)} of requests`);
  say("warned", count(total.would_refuse));
  say("warned-note", `${percent(total.would_refuse, total.allowed)} of those allowed`);
  drawChart(timeline);

  fillTable("plans", plans, (row) => row.plan, (row) => [
    cell(row.plan || "(none)"),
    numberCell(count(row.allowed + row.refused)),
    shareCell(row.refused, row.allowed + row.refused, "refused"),
  ]);
  fillTable("shadows", shadows, (row) => [row.limit, row.next], (row) => [
    cell(row.limit, row.next ? small("announced numbers") : ""),
    numberCell(count(row.allowed)),
    shareCell(row.would_refuse, row.allowed, "shadow"),
  ]);
  showRanking("callers", refused, pick);
  say("no-callers", total.refused ? "No caller stands out." : "Nobody was refused.");
  showRanking("warned-callers", warned, pick);
}

const shareCell = (part, whole, series) => numberCell(percent(part, whole), bar(part, whole, series));

function showRanking(id, { callers, slack }, pick) {
  fillTable(id, callers, (row) => [row.subject, row.plan, row.limit], (row) => [
    cell(row.clipped ? row.subject : link(row.subject, () => pick(row)), small(row.plan)),
    cell(row.limit),
    numberCell(count(row.count)),
  ]);
  say(`${id}-note`, slack ? `There were too many callers to track. A count may be up to ${count(slack)} too low.` : "");
}
