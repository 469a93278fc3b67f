// What stands in for content that is loading, absent or out of reach.

import { check, whenBack } from "../connection.js";
import { fill, h, redraw } from "../dom.js";
import { icon } from "./icons.js";
import { logIfBug } from "./notices.js";
import { button } from "./widgets.js";

export function emptyState(iconName, title, text, ...actions) {
  return h("div.state", icon(iconName), h("h2", title), h("p.muted", text), actions);
}

function failure(error, retry) {
  const again = button("Try again", retry);
  if (!error.isConnectionFault) {
    const refusal = emptyState("warning", "That did not work", error.message, again);
    return h("div", { role: "alert" }, refusal);
  }
  const text = "This loads once it is back.";
  const state = emptyState("warning", "Waiting for the daemon", text, again);
  whenBack(() => state.isConnected && retry());
  check();
  return state;
}

const latestLoads = new WeakMap();

/**
 * Fill `place` with what `produce` returns, or with the reason why it failed. Meanwhile the old
 * content stays, dimmed. A later call overtakes an earlier one. Resolve to whether it was shown.
 */
export async function load(place, produce) {
  const thisLoad = Symbol();
  latestLoads.set(place, thisLoad);
  place.ariaBusy = "true";
  if (!place.firstChild) fill(place, h("div.spinner", { role: "status", "aria-label": "Loading" }));
  let content;
  let shown = true;
  try {
    content = await produce();
  } catch (error) {
    logIfBug(error);
    content = failure(error, () => load(place, produce));
    shown = false;
  }
  if (latestLoads.get(place) !== thisLoad) return false;
  place.ariaBusy = null;
  redraw(place, content);
  return shown;
}
