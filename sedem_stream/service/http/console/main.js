// The entry point. It draws the screen that the address names, as far as the caller's rights allow.

import { daemon, token } from "./api.js";
import { keepCurrent, onRights, server, watch } from "./connection.js";
import { fill, h } from "./dom.js";
import { Model } from "./model.js";
import { icon } from "./parts/icons.js";
import { attempt, clearNotice } from "./parts/notices.js";
import { pickModel } from "./parts/picker.js";
import { emptyState, load } from "./parts/states.js";
import { forgetUndos } from "./parts/undo.js";
import { button } from "./parts/widgets.js";
import { currentRoute, link } from "./route.js";
import { checkpoints } from "./screens/checkpoints.js";
import { files } from "./screens/files.js";
import { labels } from "./screens/labels.js";
import { models } from "./screens/models.js";
import { overview } from "./screens/overview.js";
import { review } from "./screens/review.js";
import { samples } from "./screens/samples.js";
import { sources } from "./screens/sources.js";
import { tryIt } from "./screens/try_it.js";

// A screen that is `under` another has no link of its own in the sidebar.
const SCREENS = new Map([
  ["overview", { title: "Overview", draw: overview }],
  ["files", { title: "Files", draw: files }],
  ["try", { title: "Try it", draw: tryIt }],
  ["review", { title: "Review", draw: review, needsWriter: true, showsInputs: true }],
  ["samples", { title: "Samples", draw: samples, needsWriter: true, showsInputs: true }],
  ["labels", { title: "Labels", draw: labels }],
  ["history", { title: "History", draw: sources, needsWriter: true }],
  ["checkpoints", { title: "Checkpoints", draw: checkpoints, needsWriter: true, under: "history" }],
]);

const main = document.querySelector("main");
const sidebar = document.getElementById("sidebar");
const brand = sidebar.firstElementChild;
/** This is aborted when the present screen is left. */
let visit = new AbortController();

async function show() {
  if (!server) return;
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const route = currentRoute();
  document.querySelector("dialog")?.close();
  clearNotice();
  forgetUndos();
  const screenTitle = route.model && SCREENS.get(route.screen)?.title;
  document.title = [screenTitle, route.model, "sedem"].filter(Boolean).join(" · ");
  const isReplica = server.role === "replica";
  const mayWrite = !isReplica && server.rights === "full";
  const links = route.model ? navigation(route) : homeLink();
  fill(sidebar, brand, links, sidebarFooter(isReplica, mayWrite));
  // The screen that is being left must take no more keys.
  main.inert = true;
  const shown = await load(main, () => draw(route, { signal, isReplica, mayWrite }));
  if (signal.aborted) return;
  main.inert = false;
  scrollTo(0, 0);
  const firstField = shown && main.querySelector("[data-first]");
  (firstField || main).focus({ preventScroll: true });
}

async function draw({ model: name, screen, query }, context) {
  if (!name) return models(context);
  const chosen = SCREENS.get(screen);
  if (!chosen) return deadEnd("models", "There is no such screen", "The link may be out of date.");
  if (context.isReplica && chosen.needsWriter) {
    const text = "A replica only answers. Open this screen in its writer's console.";
    return emptyState("lock", "This daemon is a replica", text);
  }
  if (!context.mayWrite && chosen.showsInputs) {
    const text = "Stored inputs are shown only to a token with full rights.";
    return emptyState("lock", "This token is read-only", text);
  }
  const model = new Model(name);
  try {
    await model.refresh();
  } catch (error) {
    if (error.code === "PERMISSION_DENIED")
      return deadEnd("lock", `This token does not cover ${name}`, "Its operator can change that.");
    if (error.code !== "NOT_FOUND") throw error;
    return deadEnd("models", `There is no model named ${name}`, "It may have been deleted.");
  }
  /** Call `redraw` whenever the model's status has changed. */
  function follow(redraw) {
    let drawn = JSON.stringify(model.status);
    keepCurrent(context.signal, async () => {
      const latest = await model.refresh().catch((error) => {
        if (["NOT_FOUND", "PERMISSION_DENIED"].includes(error.code)) show();
        throw error;
      });
      if (JSON.stringify(latest) !== drawn) await redraw();
      drawn = JSON.stringify(latest);
    });
  }
  return chosen.draw({ ...context, model, query, follow });
}

function deadEnd(iconName, title, text) {
  return emptyState(iconName, title, text, h("a.button", { href: "#/" }, "See all models"));
}

function homeLink() {
  return h("nav.home", h("a", { href: "#/", "aria-current": "page" }, icon("models"), "Models"));
}

function navigation({ model, screen }) {
  async function switchModel() {
    const names = (await daemon.get("/models")).models.map(({ name }) => name);
    const chosen = await pickModel(names);
    if (chosen !== undefined) location.hash = chosen === null ? "#/" : link(chosen, screen);
  }
  const current = SCREENS.get(screen)?.under ?? screen;
  const entry = ([name, { title, under }]) =>
    !under &&
    h(
      "a",
      { href: link(model, name), "aria-current": name === current && "page" },
      icon(name),
      title,
    );
  return [
    button([h("span", model), icon("chevrons")], () => attempt(switchModel), ".switcher", {
      "aria-label": `Model: ${model}`,
      title: model,
    }),
    h("nav", { "aria-label": "Screens" }, [...SCREENS].map(entry)),
  ];
}

function sidebarFooter(isReplica, mayWrite) {
  function signOut() {
    token.clear();
    location.reload();
  }
  return h(
    "footer",
    !mayWrite && h("span.badge", isReplica ? "Replica" : "Read-only"),
    token.get() && button("Sign out", signOut, ".quiet.small"),
  );
}

// A file that misses its target must not replace the page.
function ignoreStrayFile(event) {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
}

addEventListener("dragover", ignoreStrayFile);
addEventListener("drop", ignoreStrayFile);
addEventListener("hashchange", show);
onRights(show);
watch();
