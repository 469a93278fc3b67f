// What stands in for content that is loading, absent or out of reach.

import { check, whenBack } from "../connection.js";
import { fill, h, redraw } from "../dom.js";
import { icon } from "./icons.js";
import { button } from "./widgets.js";

export function empty(drawing, title, text, ...actions) {
  return h("div.state", icon(drawing), h("h2", title), h("p.muted", text), actions);
}

function failure(error, retry) {
  const again = button("Try again", retry);
  if (!error.isCutOff)
    return h("div", { role: "alert" }, empty("warning", "That did not work", error.message, again));
  const state = empty("warning", "Waiting for the daemon", "This loads once it is back.", again);
  whenBack(() => state.isConnected && retry());
  check();
  return state;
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
