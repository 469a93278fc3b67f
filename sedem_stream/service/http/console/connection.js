// Watching whether the daemon is there, answers, and accepts the token. All screens rely on it.

import { daemon, token } from "./api.js";
import { fill, h } from "./dom.js";
import { banner } from "./parts/widgets.js";
import { signIn } from "./screens/sign_in.js";

const CHECK_INTERVAL_MS = 3000;
// The daemon answers a check without touching a model, so even a busy one is quicker than this.
const CHECK_TIMEOUT_MS = 6000;
const WARNINGS = {
  down: "The daemon cannot be reached. Check that it is running.",
  hung: "The daemon is not answering. What you have asked for waits until it does.",
};

const area = document.getElementById("connection");
const events = new EventTarget();
/** This is "unknown", "healthy", "down", "hung", "locked" (no token) or "refused" (a bad token). */
let state = "unknown";
let checking;

/** What the daemon last said of itself and of this caller's rights. */
export let server;

/** Check the connection now, such as after a call has failed. */
export function check() {
  checking ??= askDaemon().finally(() => (checking = null));
  return checking;
}

/** Call `listener` once, when the daemon is healthy again after a failed check. */
export function whenBack(listener) {
  events.addEventListener("back", listener, { once: true });
}

/** Call `listener` at the first contact, and whenever the caller's rights have changed. */
export function onRights(listener) {
  events.addEventListener("rights", listener);
}

/** Call `refresh` after each good check, until `signal` says that the screen has been left. */
export function keepCurrent(signal, refresh) {
  let isRunning = false;
  async function run() {
    if (isRunning) return;
    isRunning = true;
    try {
      await refresh();
    } finally {
      isRunning = false;
    }
  }
  // A failure leaves the screen as it was. If the connection is at fault, the next check says so.
  events.addEventListener("healthy", () => run().catch(() => {}), { signal });
}

async function askDaemon() {
  const sentToken = token.get();
  try {
    const reply = await daemon.get("/server", {}, AbortSignal.timeout(CHECK_TIMEOUT_MS));
    const hasChanged = JSON.stringify(reply) !== JSON.stringify(server);
    const isBack = state !== "healthy";
    server = reply;
    enterState("healthy");
    if (hasChanged) return events.dispatchEvent(new Event("rights"));
    if (isBack) events.dispatchEvent(new Event("back"));
    events.dispatchEvent(new Event("healthy"));
  } catch (error) {
    if (error.code !== "UNAUTHENTICATED") {
      enterState(error.name === "TimeoutError" ? "hung" : "down", error);
    } else if (sentToken !== token.get()) {
      // The person has given another token while this check was under way.
      return askDaemon();
    } else {
      enterState(sentToken === null ? "locked" : "refused");
    }
  }
}

function enterState(next, error) {
  // A refused token is dropped, so the next check finds none. The reason must stay on show.
  if (next === "refused") token.clear();
  else if (next === state || (next === "locked" && state === "refused")) return;
  state = next;
  const needsToken = next === "locked" || next === "refused";
  document.body.classList.toggle("locked", needsToken);
  if (needsToken) {
    document.querySelector("dialog")?.close();
    fill(area, signIn(next === "refused", check));
    area.querySelector("input").focus();
  } else if (next === "healthy") {
    fill(area);
  } else {
    // The daemon may have given its own reason, such as a host name that it does not answer to.
    const isRefusal = typeof error.code === "string" && error.code !== "UNREACHABLE";
    const text = isRefusal ? error.message : WARNINGS[next];
    fill(area, h("div", { role: "alert" }, banner(text, " This page may be out of date.")));
  }
}

/** Check the connection now, and then regularly while the page is visible. */
export function watch() {
  const checkIfVisible = () => document.hidden || check();
  setInterval(checkIfVisible, CHECK_INTERVAL_MS);
  document.addEventListener("visibilitychange", checkIfVisible);
  check();
}
