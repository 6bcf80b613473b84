// The dialog that asks before something is changed or removed.

import { byId, say } from "./view.js";

const dialog = byId("question");
const form = dialog.querySelector("form");
let recheckLatest = null;

// ask calls act with the fields for the audit trail, once at a time. The dialog stays open until act closes it.
// With a field, it asks for one more value, which act is given too.
export function ask({ title, detail, verb, act, field = null, recheck = null }) {
  let busy = false;
  form.reset();
  const { answer } = form.elements;
  answer.parentElement.hidden = answer.disabled = !field;
  if (field) Object.assign(answer, { type: field.type, value: field.value });
  say("question-label", field?.label ?? "");
  say("question-title", title);
  say("question-detail", detail);
  say("confirm", verb);
  tell("");
  recheckLatest = recheck;
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (busy || !dialog.open) return;
    busy = true;
    await act({ reason: form.elements.reason.value, by: byId("override").elements.by.value }, answer.value);
    busy = false;
  };
  dialog.showModal();
}

// recheckQuestion has the open question, if it came with a recheck, see whether it still holds.
export function recheckQuestion() {
  if (dialog.open) recheckLatest?.();
}

// tell shows why nothing was done. If that is final, the dialog can only be closed.
export function tell(text, { final = false } = {}) {
  say("question-result", text, "bad");
  byId("confirm").disabled = final;
}

// closeQuestion moves the focus to an element that stays, since the button that asked may be gone.
export function closeQuestion(id) {
  dialog.close();
  byId(id).focus();
}

byId("cancel").onclick = () => dialog.close();
