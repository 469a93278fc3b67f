// What stands in for content that is loading, absent or out of reach.

import { fill, h, redraw } from "../dom.js";
import { icon } from "./icons.js";
import { button } from "./widgets.js";

export function empty(drawing, title, text, ...actions) {
  return h("div.state", icon(drawing), h("h2", title), h("p.muted", text), actions);
}

export function failure(error, retry) {
  const title = error.away ? "The daemon is not answering" : "That did not work";
  return h(
    "div",
    { role: "alert" },
    empty("warning", title, error.message, button("Try again", retry)),
  );
}

const latest = new WeakMap();

/**
 * Fill `place` with what `produce` gives, or with why it failed. What is there stays meanwhile,
 * dimmed. A later call overtakes an earlier one. Resolves to whether the content was shown.
 */
export async function load(place, produce) {
  const turn = Symbol();
  latest.set(place, turn);
  place.ariaBusy = "true";
  if (!place.firstChild) fill(place, h("div.spinner", { role: "status", "aria-label": "Loading" }));
  let content;
  let shown = true;
  try {
    content = await produce();
  } catch (error) {
    // Not a refusal or a person's slip, but a fault of the console's own.
    if (error instanceof TypeError || error instanceof ReferenceError) reportError(error);
    [content, shown] = [failure(error, () => load(place, produce)), false];
  }
  if (latest.get(place) !== turn) return false;
  place.ariaBusy = null;
  redraw(place, content);
  return shown;
}
