// Draws the screen that the address names, for what this caller may do.

import { daemon, modelApi, token } from "./api.js";
import { fill, h } from "./dom.js";
import { icon } from "./parts/icons.js";
import { empty, load } from "./parts/states.js";
import { button } from "./parts/widgets.js";
import { currentRoute, link } from "./route.js";
import { checkpoints } from "./screens/checkpoints.js";
import { labels } from "./screens/labels.js";
import { models } from "./screens/models.js";
import { overview } from "./screens/overview.js";
import { review } from "./screens/review.js";
import { samples } from "./screens/samples.js";
import { signIn } from "./screens/sign_in.js";
import { tryIt } from "./screens/try_it.js";

const SCREENS = new Map([
  ["overview", { title: "Overview", draw: overview }],
  ["try", { title: "Try it", draw: tryIt }],
  ["review", { title: "Review", draw: review, needsWriter: true, showsInputs: true }],
  ["samples", { title: "Samples", draw: samples, needsWriter: true, showsInputs: true }],
  ["labels", { title: "Labels", draw: labels }],
  ["checkpoints", { title: "Checkpoints", draw: checkpoints, needsWriter: true }],
]);

const main = document.querySelector("main");
const sidebar = document.getElementById("sidebar");
const brand = sidebar.firstElementChild;
let visit = new AbortController();

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const route = currentRoute();
  document.querySelector("dialog")?.close();
  document.querySelector(".notice:not(.warning)")?.remove();
  document.title = [route.model && SCREENS.get(route.screen)?.title, route.model, "sedem"]
    .filter(Boolean)
    .join(" · ");
  // The screen that is being left must take no more keys.
  main.inert = true;
  const shown = await load(main, () => draw(route, signal));
  if (signal.aborted) return;
  main.inert = false;
  scrollTo(0, 0);
  ((shown && main.querySelector("[data-first]")) || main).focus({ preventScroll: true });
}

async function draw({ model, screen, query }, signal) {
  let server;
  let all;
  try {
    [server, { models: all }] = await Promise.all([daemon.get("/server"), daemon.get("/models")]);
  } catch (error) {
    if (error.code !== "UNAUTHENTICATED") throw error;
    fill(sidebar, brand);
    return signIn(show);
  }
  signal.throwIfAborted();
  const replica = server.role === "replica";
  const mayWrite = !replica && server.rights === "full";
  const known = all.some(({ name }) => name === model);
  fill(
    sidebar,
    brand,
    known ? navigation(all, model, screen) : homeLink(),
    standing(replica, mayWrite),
  );
  if (!model) return models(all, { mayWrite, replica });

  const chosen = SCREENS.get(screen);
  if (!known || !chosen) {
    const title = known ? "There is no such screen" : `There is no model named ${model}`;
    return empty(
      "models",
      title,
      "The link may be out of date.",
      h("a.button", { href: "#/" }, "See all models"),
    );
  }
  if (replica && chosen.needsWriter) {
    return empty(
      "lock",
      "This daemon is a replica",
      "It answers, and changes nothing. Its writer's console has this screen.",
    );
  }
  if (!mayWrite && chosen.showsInputs) {
    return empty(
      "lock",
      "This token is read-only",
      "Stored inputs are shown only to a token with full rights.",
    );
  }
  const api = modelApi(model);
  return chosen.draw({
    model,
    api,
    status: await api.get(""),
    query,
    mayWrite,
    limits: server.limits,
    signal,
  });
}

function homeLink() {
  return h("nav.home", h("a", { href: "#/", "aria-current": "page" }, icon("models"), "Models"));
}

function navigation(all, model, screen) {
  const onchange = ({ target }) => (location.hash = link(target.value, screen));
  const entry = ([name, { title }]) =>
    h(
      "a",
      { href: link(model, name), "aria-current": name === screen && "page" },
      icon(name),
      title,
    );
  return [
    h(
      "select",
      { "aria-label": "Model", onchange },
      all.map(({ name }) => h("option", { selected: name === model }, name)),
    ),
    h("nav", { "aria-label": "Screens" }, [...SCREENS].map(entry)),
  ];
}

function standing(replica, mayWrite) {
  return h(
    "footer",
    !mayWrite && h("span.badge", replica ? "Replica" : "Read-only"),
    token.get() && button("Sign out", () => (token.clear(), location.reload()), ".quiet.small"),
  );
}

addEventListener("hashchange", show);
show();
