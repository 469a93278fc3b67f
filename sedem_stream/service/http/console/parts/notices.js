// The outcome of the latest action, at the foot of the window.

import { fill, h } from "../dom.js";
import { icon } from "./icons.js";
import { button } from "./widgets.js";

const SHOWN_MS = 8000;

/**
 * `action` is a name and a function, such as an undo. A `warning` stays until it is dismissed,
 * even if good news follows it.
 */
export function notify(content, { action, warning = false } = {}) {
  const notices = document.getElementById("notices");
  const dismiss = () => notice.remove();
  const notice = h(
    warning ? "div.notice.warning" : "div.notice",
    icon(warning ? "warning" : "check"),
    h("p", content),
    action && button(action[0], () => (dismiss(), attempt(action[1])), ".small"),
    button(icon("close"), dismiss, ".quiet.small", { "aria-label": "Dismiss" }),
  );
  fill(notices, !warning && notices.querySelector(".warning"), notice);
  if (!warning) setTimeout(() => notice.matches(":hover, :focus-within") || dismiss(), SHOWN_MS);
}

/** Do what a person asked for, and tell them if it fails. */
export async function attempt(work) {
  try {
    return await work();
  } catch (error) {
    notify(error.message, { warning: true });
  }
}
