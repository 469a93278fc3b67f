// The outcome of the latest action, at the foot of the window. Each replaces the one before.

import { check, whenBack } from "../connection.js";
import { fill, h } from "../dom.js";
import { icon } from "./icons.js";
import { button } from "./widgets.js";

const NOTICE_LIFETIME_MS = 8000;
const area = document.getElementById("notices");

/**
 * Show a notice. Each of the `actions` is a button's name and its function, such as an undo. A
 * `caveat` says what was left undone. A notice that has neither goes away by itself.
 */
export function notify(content, { actions = [], caveat } = {}) {
  const buttons = actions.filter(Boolean).map(([name, run]) => button(name, run, ".small"));
  const text = h("p", content, caveat && h("span.caveat", caveat));
  const notice = show(caveat ? "warning" : "check", text, buttons);
  if (caveat || buttons.length) return;
  setTimeout(() => {
    if (!notice.matches(":hover, :focus-within")) notice.remove();
  }, NOTICE_LIFETIME_MS);
}

function warn(content) {
  return show("warning", h("p", { role: "alert" }, content));
}

export function clearNotice() {
  fill(area);
}

/** Show that slow work is under way, until it has ended. */
export async function working(text, work) {
  const notice = h("div.notice", h("span.spinner"), h("p", { role: "status" }, text));
  fill(area, notice);
  try {
    return await work();
  } finally {
    notice.remove();
  }
}

/** Do what a person asked for. If that fails, tell them, and resolve to undefined. */
export async function attempt(work) {
  area.querySelector(".warning")?.remove();
  try {
    return await work();
  } catch (error) {
    report(error);
  }
}

/** Send an error to the browser's own log if it is a bug here, and not a refusal or a slip. */
export function logIfBug(error) {
  if (error instanceof TypeError || error instanceof ReferenceError) reportError(error);
}

/** Tell the person why an action failed. */
export function report(error) {
  logIfBug(error);
  if (error.isStale) return warn(["Nothing was changed. ", error.message]);
  const notice = warn(error.message);
  if (!error.isConnectionFault) return;
  whenBack(() => notice.remove());
  check();
}

function show(iconName, text, buttons = []) {
  const notice = h(
    iconName === "warning" ? "div.notice.warning" : "div.notice",
    icon(iconName),
    text,
    buttons,
    button(icon("close"), () => notice.remove(), ".quiet.small", { "aria-label": "Dismiss" }),
  );
  fill(area, notice);
  return notice;
}
