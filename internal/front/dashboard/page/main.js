// Asks for the token if there is one, and keeps the panels fresh.

import { call, dropToken, hasToken, keepToken } from "./api.js";
import { showFleet } from "./fleet.js";
import { showHealth } from "./health.js";
import { offerLimits, propose } from "./override-form.js";
import { followStore, overridesAreDue, refreshOverrides, showOverrides } from "./overrides.js";
import { followRecord, openPage } from "./pages.js";
import { offerGrants } from "./tenant-credits.js";
import { offerTenantPlans } from "./tenants.js";
import { showTraffic } from "./traffic.js";
import { lookUp, offerPlans, refreshUsage, subjectOf } from "./usage.js";
import { byId, say } from "./view.js";

const signIn = byId("sign-in");
const main = document.querySelector("main");
let paused = false;

// turnTo makes every panel speak of one customer.
function turnTo(subject, plan, limit) {
  lookUp(subject, plan);
  propose(subject, limit);
  showOverrides();
}

function pick({ subject, plan, limit }) {
  // Weir knows the present plan of a tenant, a user or a key. The row has the one at the time of the refusal.
  turnTo(subject, /^(tenant|user|key)=/.test(subject) ? "" : plan, limit);
  byId("usage-title").focus();
}

function showPage(signedIn) {
  const opening = signedIn && main.hidden;
  main.hidden = byId("controls").hidden = document.querySelector("nav").hidden = !signedIn;
  byId("sign-out").hidden = !hasToken();
  signIn.hidden = signedIn;
  if (opening) {
    openPage();
    refreshFleet();
    refreshOverrides();
  }
  if (!signedIn) signIn.elements.token.focus();
}

function show(state) {
  const { policy, store } = state;
  followRecord(state.record);
  offerTenantPlans(policy.plans);
  offerGrants(policy.grantable);
  showPage(true);
  document.title = policy.name ? `${policy.name} · Weir` : "Weir";
  say("policy-name", policy.name);
  say("live", paused ? "Paused" : "Live", paused ? "" : "good");
  say("reach", store.shared ? "The whole fleet, through Redis" : "This instance alone, since it shares no store");
  showHealth(state);
  offerPlans(policy.plans);
  offerLimits(policy.overridable);
  followStore(state);
}

async function refresh() {
  try {
    show(await call("GET", "dashboard/state"));
    document.body.classList.remove("stale");
  } catch (error) {
    if (error.status === 401 || error.code === "insufficient_scope") {
      say("alert", "");
      const why = error.status === 401 ? "That is not this instance's token." : error.message;
      say("sign-in-result", hasToken() ? why : "", "bad");
      showPage(false);
      return;
    }
    document.body.classList.add("stale");
    say("live", "Not connected", "bad");
    say("alert", error.message + (main.hidden ? "" : " These figures are the last that it gave."));
  }
}

async function refreshFleet() {
  const seconds = byId("period").value;
  const fleet = await call("GET", "v1/fleet", { seconds }).catch(() => null); // refresh says what is wrong
  if (!fleet || seconds !== byId("period").value) return;
  showTraffic(fleet, pick);
  showFleet(fleet, pick);
}

// Each panel has its own turn, so that one that waits for Redis holds up no other.
async function every(seconds, task, wanted) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
    if (!paused && !document.hidden && wanted()) await task();
  }
}

signIn.onsubmit = (event) => {
  event.preventDefault();
  keepToken(signIn.elements.token.value.trim());
  signIn.reset();
  refresh();
};
byId("lookup").onsubmit = (event) => {
  event.preventDefault();
  const { subject, plan } = event.target.elements;
  turnTo(subjectOf(subject.value), plan.value);
};
byId("sign-out").onclick = () => {
  dropToken();
  location.reload();
};
byId("period").onchange = refreshFleet;
byId("pause").onclick = () => {
  paused = !paused;
  say("pause", paused ? "Resume" : "Pause");
  refresh();
};

refresh();
every(1, refresh, () => signIn.hidden);
every(1, refreshFleet, () => !main.hidden && !byId("traffic-title").closest("section").hidden);
every(1, refreshUsage, () => !main.hidden);
every(1, refreshOverrides, () => !main.hidden && overridesAreDue());
