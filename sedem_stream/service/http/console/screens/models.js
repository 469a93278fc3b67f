// The daemon's models: to find one, start one, or delete one.

import { daemon, modelApi } from "../api.js";
import { keepCurrent, server } from "../connection.js";
import { fill, h, redraw } from "../dom.js";
import { count } from "../format.js";
import { ask, confirmed } from "../parts/dialog.js";
import { dropZone } from "../parts/drop_zone.js";
import { icon } from "../parts/icons.js";
import { requireName } from "../parts/name_form.js";
import { attempt, notify, working } from "../parts/notices.js";
import { whyMissing } from "../parts/scorecard.js";
import { emptyState } from "../parts/states.js";
import { banner, button, heading, meter, paged } from "../parts/widgets.js";
import { bookmark, link } from "../route.js";
import { handOver } from "./files.js";

const PAGE_SIZE = 24;
// Asking for a status loads the model, so it is done only for a few that are in memory anyway.
const MAX_DESCRIBED = 12;
const MAX_SUGGESTED_NAME_LENGTH = 48;

export async function models({ mayWrite, isReplica, signal }) {
  let all = [];
  const statuses = new Map();
  const summary = h("span");
  const view = h("div.stack");
  const search = h("input", {
    type: "search",
    "aria-label": "Find a model",
    placeholder: "Find a model",
    value: bookmark.get().search,
    oninput() {
      bookmark.set({ search: search.value, start: 0 });
      show();
    },
  });

  async function refresh() {
    const latest = (await daemon.get("/models")).models;
    if (view.firstChild && JSON.stringify(latest) === JSON.stringify(all)) return;
    all = latest;
    show();
    if (all.length <= MAX_DESCRIBED) loadStatuses();
  }

  /** Add each model's status to its card, one at a time to spare the browser's few connections. */
  async function loadStatuses() {
    for (const { name, error, loaded, samples_seen } of all) {
      const isKnown = statuses.get(name)?.samples_seen === samples_seen;
      if (error || loaded === false || isKnown || signal.aborted) continue;
      const request = modelApi(name).get("");
      const status = await request.catch(() => undefined);
      statuses.set(name, status);
      const allDetails = [...view.querySelectorAll(".details")];
      const details = allDetails.find(({ dataset }) => dataset.name === name);
      if (details && status) fill(details, statusDetails(status));
    }
  }

  function show() {
    const scope = server.models ? "This token covers" : "This daemon has";
    fill(summary, `${scope} ${count(all.length, "model")}.`);
    search.hidden = all.length <= MAX_DESCRIBED && !search.value;
    const wanted = search.value.trim().toLowerCase();
    const found = all.filter(({ name }) => name.toLowerCase().includes(wanted));
    if (!found.length) return redraw(view, nothing());
    const page = paged(found, PAGE_SIZE, show);
    redraw(view, h("div.models", page.items.map(card)), found.length > PAGE_SIZE && page.pager);
  }

  function nothing() {
    if (all.length) return emptyState("models", "No model matches", "Try fewer letters.");
    if (mayWrite)
      return h("p.muted", "No models yet. Start one from a file, or from nothing but a name.");
    const why = isReplica
      ? "This replica's writer has published none."
      : "This token cannot make one.";
    return emptyState("models", "No models yet", why);
  }

  function card(model) {
    const { name, samples_held, error } = model;
    const status = statuses.get(name);
    return h(
      "div.panel",
      h("h2", h("a", { href: link(name, "overview") }, name)),
      error ? banner(error) : h("p.muted", count(samples_held, "sample")),
      h("div.details", { "data-name": name }, !error && status && statusDetails(status)),
      mayWrite &&
        button(icon("trash"), () => attempt(() => remove(model)), ".small.quiet", {
          "aria-label": `Delete ${name}`,
          title: "Delete",
        }),
    );
  }

  async function remove({ name, samples_held }) {
    const consequence = `Its ${count(samples_held, "sample")}, its history and its checkpoints will be erased. This cannot be undone.`;
    if (!(await confirmed(`Delete ${name}?`, consequence, "Delete model"))) return;
    await working(`Deleting ${name}…`, () => modelApi(name).delete(""));
    statuses.delete(name);
    await refresh();
    notify(`Deleted ${name}`);
  }

  await refresh();
  keepCurrent(signal, refresh);
  const create = mayWrite && button([icon("plus"), "New model"], startEmpty, ".primary");
  const text =
    "Drop a CSV file, an Excel workbook, or a folder with a folder of photos for each label.";
  return [
    heading("Models", summary, h("div.naming", search, create)),
    view,
    mayWrite && dropZone("Start a model from a file", text, startFromFiles),
  ];
}

function statusDetails(status) {
  const { input, labels, prequential_accuracy: accuracy } = status;
  if (!input) return h("p.muted", "Not taught yet");
  return [
    h("p.muted", `Takes ${input}, and has ${count(labels.length, "label")}`),
    h("p.accuracy", "Recent accuracy", meter(accuracy)),
    accuracy == null && h("p.muted.small", whyMissing(status, "prequential_accuracy")),
  ];
}

async function startEmpty() {
  const name = await createModel("", { offersMultiLabel: true });
  if (name) location.hash = link(name, "overview");
}

async function startFromFiles(chosen) {
  const stem = chosen[0].path.split("/")[0].replace(/\.\w+$/, "");
  const validCharacters = stem.replace(/[^\w.-]+/g, "-");
  const suggested = validCharacters.replace(/^[_.-]+/, "").slice(0, MAX_SUGGESTED_NAME_LENGTH);
  // The file itself shows whether a sample may have several labels.
  const name = await createModel(suggested, { offersMultiLabel: false });
  if (!name) return;
  handOver(chosen);
  location.hash = link(name, "files");
}

/** Ask for a name and create that model. Resolve to the name, or to undefined if cancelled. */
function createModel(suggested, { offersMultiLabel }) {
  // A limited token may create only the names that it covers.
  const wildcard = server.models?.find((pattern) => pattern.includes("*"));
  const prefix = wildcard?.split("*")[0] ?? "";
  return ask("New model", (answer) => {
    const name = h("input", {
      "aria-label": "Model name",
      placeholder: "Model name",
      value: suggested.startsWith(prefix) ? suggested : prefix + suggested,
      required: true,
      autocapitalize: "off",
      onfocus: () => name.setSelectionRange(prefix.length, name.value.length),
    });
    const several = h("input", { type: "checkbox" });
    const problem = h("p.problem", { role: "alert" });
    const submit = h("button.primary", "Create model");
    async function onsubmit(event) {
      event.preventDefault();
      submit.disabled = true;
      try {
        await daemon.post("/models", {
          name: requireName(name.value),
          multi_label: several.checked,
        });
        answer(name.value.trim());
      } catch (error) {
        fill(problem, error.message);
      }
      submit.disabled = false;
    }
    const rule = server.models
      ? `This token may use the names ${server.models.join(", ")}.`
      : "Use letters, digits, dots, dashes and underscores.";
    return h(
      "form.stack",
      { onsubmit },
      name,
      h("p.muted.small", rule),
      offersMultiLabel && h("label.check", several, "A sample may have several labels"),
      problem,
      h(
        "footer",
        button("Cancel", () => answer()),
        submit,
      ),
    );
  });
}
