// Whether the daemon is there, answers, and accepts the token. Every screen is told from here.

import { daemon, token } from "./api.js";
import { fill, h } from "./dom.js";
import { banner } from "./parts/widgets.js";
import { signIn } from "./screens/sign_in.js";

const CHECK_MS = 3000;
// The daemon answers this call without touching a model, so even a busy one is quicker.
const PATIENCE_MS = 6000;
const TROUBLES = {
  down: "The daemon cannot be reached. Check that it is running.",
  hung: "The daemon is not answering. What you have asked for waits until it does.",
};

const place = document.getElementById("connection");
const events = new EventTarget();
let state = "unknown";
let checking;

/** What the daemon last said of itself and of this caller's rights. */
export let server;

/** Find out how things stand, as after a call that was cut off. */
export function check() {
  checking ??= ask().finally(() => (checking = null));
  return checking;
}

/** Call `listener` once, when the daemon is next well after having been found in trouble. */
export function whenBack(listener) {
  events.addEventListener("back", listener, { once: true });
}

/** Call `listener` at the first contact, and whenever the caller's rights have changed. */
export function onRights(listener) {
  events.addEventListener("rights", listener);
}

/** Keep a screen current, until `signal` says that it has been left. */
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
  events.addEventListener("well", () => run().catch(() => {}), { signal });
}

async function ask() {
  const sent = token.get();
  try {
    const reply = await daemon.get("/server", {}, AbortSignal.timeout(PATIENCE_MS));
    const hasChanged = JSON.stringify(reply) !== JSON.stringify(server);
    const isBack = state !== "well";
    server = reply;
    show("well");
    if (hasChanged) return events.dispatchEvent(new Event("rights"));
    if (isBack) events.dispatchEvent(new Event("back"));
    events.dispatchEvent(new Event("well"));
  } catch (error) {
    if (error.code !== "UNAUTHENTICATED")
      show(error.name === "TimeoutError" ? "hung" : "down", error);
    else if (sent !== token.get()) return ask();
    else show(sent === null ? "locked" : "refused");
  }
}

function show(next, error) {
  // A refused token is dropped, and the reason must outlast the next check.
  if (next === "refused") token.clear();
  else if (next === state || (next === "locked" && state === "refused")) return;
  state = next;
  const wantsToken = next === "locked" || next === "refused";
  document.body.classList.toggle("locked", wantsToken);
  if (wantsToken) {
    document.querySelector("dialog")?.close();
    fill(place, signIn(next === "refused", check));
    place.querySelector("input").focus();
  } else if (next === "well") fill(place);
  else {
    // Such as a host's name that the daemon does not answer to.
    const isRefusal = typeof error.code === "string" && error.code !== "UNREACHABLE";
    const text = isRefusal ? error.message : TROUBLES[next];
    fill(place, h("div", { role: "alert" }, banner(text, " This page may be out of date.")));
  }
}

export function watch() {
  const checkIfSeen = () => document.hidden || check();
  setInterval(checkIfSeen, CHECK_MS);
  document.addEventListener("visibilitychange", checkIfSeen);
  check();
}
