// The state of the store and the policy.

import { byId, count, duration, element, say, some, when } from "./view.js";

const recentLoss = 3_600_000; // how long a loss stays at the top of the page

function describeLoss({ losses, last_loss, restored }) {
  if (!losses) return "";
  const times = losses === 1 ? "on" : `${count(losses)} times, last on`;
  return `Redis lost data ${times} ${when(last_loss)}. This instance put back ${some(restored, "count")}.`;
}

function describePeer({ lag_seconds, silent, drained }) {
  const lag = lag_seconds < 10 ? `${count(Math.round(lag_seconds * 1000))} ms` : duration(Math.round(lag_seconds));
  return drained ? "Drained" : silent ? `Silent for ${lag}` : lag;
}

export function showHealth({ now, store, regions, policy, queue, uptime }) {
  say("store-title", store.shared ? "This instance" : "Store and policy");
  if (!store.shared) say("store", "Counting in memory", "good");
  else if (!store.available) say("store", "Redis is not answering", "bad");
  else if (store.catching_up) say("store", "Redis is answering, and the fleet is catching up");
  else say("store", "Redis is answering", "good");
  say("loss", describeLoss(store), "bad");
  say("alert", [
    !store.available && "Redis is not answering, so limits follow their on_store_failure.",
    store.database === "unavailable" && "The database is not answering. Limits hold, but nothing can be changed.",
    ...regions.peers.filter(({ silent, drained }) => silent && !drained)
      .map(({ name }) => `The region ${name} is silent, so this one keeps to its share of each limit.`),
    !store.ready && "This instance has yet to read the overrides, so it applies none and is not ready.",
    Date.parse(now) - Date.parse(store.last_loss) < recentLoss && describeLoss(store),
    policy.reload_error && `The policy failed to load, and the one before it stays in force.\n${policy.reload_error}`,
  ].filter(Boolean).join("\n"));

  showFacts([
    store.database && ["Database", store.database === "available" ? "Answering" : "Not answering"],
    regions.region && ["Region", regions.region],
    ...regions.peers.map((peer) => [`Lag of ${peer.name}`, describePeer(peer)]),
    store.shared && ["Mean round trip", `${store.mean_millis.toFixed(2)} ms`],
    store.shared && ["Failed calls", count(store.failures)],
    store.shared && ["Decided without Redis", count(store.degraded)],
    store.shared && ["Writes waiting for Redis", count(store.owed)],
    store.dropped > 0 && ["Writes lost for lack of room", count(store.dropped)],
    ["Counts in memory", count(store.keys)],
    ["Dropped for lack of room", count(store.evicted)],
    queue && ["At the upstream", `${count(queue.in_flight)} of ${count(queue.limit)}, ${count(queue.waiting)} waiting`],
    ["Policy fingerprint", policy.version],
    ["Policy on disk", policy.reload_error ? "Failed to load" : "In force"],
    ["Running for", duration(uptime)],
  ].filter(Boolean));
}

function showFacts(facts) {
  const list = byId("facts");
  facts.forEach(([name, value], i) => {
    const fresh = element("div", {}, element("dt", {}, name), element("dd", {}, value));
    if (!list.children[i]) list.append(fresh);
    else if (!list.children[i].isEqualNode(fresh)) list.children[i].replaceWith(fresh);
  });
  while (list.children.length > facts.length) list.lastChild.remove();
}
