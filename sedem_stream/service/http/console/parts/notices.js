// The outcome of the latest action, at the foot of the window. Each replaces the one before.

import { check, whenBack } from "../connection.js";
import { fill, h } from "../dom.js";
import { icon } from "./icons.js";
import { button } from "./widgets.js";

const SHOWN_MS = 8000;
const place = document.getElementById("notices");

/**
 * `actions` are each a name and a function, such as an undo. A `caveat` says what was left undone.
 * A notice that has neither goes by itself.
 */
export function notify(content, { actions = [], caveat } = {}) {
  const buttons = actions.filter(Boolean).map(([name, run]) => button(name, run, ".small"));
  const text = h("p", content, caveat && h("span.caveat", caveat));
  const notice = show(caveat ? "warning" : "check", text, buttons);
  if (!caveat && !buttons.length)
    setTimeout(() => notice.matches(":hover, :focus-within") || notice.remove(), SHOWN_MS);
}

export function warn(content) {
  return show("warning", h("p", { role: "alert" }, content));
}

export function clearNotice() {
  fill(place);
}

/** Show that slow work is under way, until it has ended. */
export async function working(text, work) {
  const notice = h("div.notice", h("span.spinner"), h("p", { role: "status" }, text));
  fill(place, notice);
  try {
    return await work();
  } finally {
    notice.remove();
  }
}

/** Do what a person asked for. If that fails, tell them, and resolve to undefined. */
export async function attempt(work) {
  place.querySelector(".warning")?.remove();
  try {
    return await work();
  } catch (error) {
    report(error);
  }
}

export function report(error) {
  // Not a refusal or a person's slip, but a fault of the console's own.
  if (error instanceof TypeError || error instanceof ReferenceError) reportError(error);
  if (error.isStale) return warn(["Nothing was changed. ", error.message]);
  const notice = warn(error.message);
  if (!error.isCutOff) return;
  whenBack(() => notice.remove());
  check();
}

function show(drawing, text, buttons = []) {
  const notice = h(
    drawing === "warning" ? "div.notice.warning" : "div.notice",
    icon(drawing),
    text,
    buttons,
    button(icon("close"), () => notice.remove(), ".quiet.small", { "aria-label": "Dismiss" }),
  );
  fill(place, notice);
  return notice;
}
