// What the model has learned: all of it, one label's, or the samples whose labels look wrong.

import { fill, h } from "../dom.js";
import { count, whole } from "../format.js";
import { cards, loadCards, PAGE } from "../parts/cards.js";
import {
  deletion,
  labelChooser,
  labelled,
  labelsOf,
  newSource,
  numbersOf,
  reached,
  suggestion,
  targets,
  warnOfLeftovers,
} from "../parts/edits.js";
import { icon } from "../parts/icons.js";
import { pickLabel } from "../parts/label_picker.js";
import { notify } from "../parts/notices.js";
import { empty } from "../parts/states.js";
import { inputsOf, storedSamples } from "../parts/stored.js";
import { button, chip, heading, pager } from "../parts/widgets.js";
import { link } from "../route.js";

const ERASED =
  "A deleted sample is erased from the model and from its disk. This cannot be undone.";

export async function samples({ model, api, status, query }) {
  if (!status.history) return noHistory(model);
  const showsSuspects = query.has("suspects");
  const filter = { label: query.get("label"), ids: query.get("id") };
  const fetchPage = showsSuspects ? suspectsFrom(api) : historyFrom(api, filter);
  const list = h("div.stack");
  // Where each page so far begins, the present one last.
  let starts = [undefined];

  async function relabel(chosen, labelOf) {
    const source = newSource();
    const labels = chosen.map(labelOf);
    const receipt = await api.post("/relabel", { ...targets(chosen), labels, source });
    const done = reached(chosen, receipt);
    for (const sample of done) sample.label = labels[chosen.indexOf(sample)];
    async function undo() {
      await api.post("/undo", { source, wait: false });
      notify(`Took back ${count(done.length, "label")}`);
      await turn(starts);
    }
    if (done.length) notify(labelled("Relabelled", "sample", done), { action: ["Undo", undo] });
    warnOfLeftovers(receipt);
    const belongs = ({ label }) => filter.label === null || String(label) === filter.label;
    return done.filter((sample) => showsSuspects || !belongs(sample));
  }

  const accept = (chosen) => relabel(chosen, ({ suggested }) => suggested);
  const actions = [
    showsSuspects && { name: "Accept", icon: "check", keys: ["Enter"], run: accept },
    {
      name: "Relabel",
      icon: "labels",
      keys: ["L"],
      choose: labelChooser(labelsOf(status), "sample"),
      run: (chosen, label) => relabel(chosen, () => label),
    },
    deletion(api, "Delete", "sample", ERASED),
  ].filter(Boolean);

  function turn(to) {
    starts = to;
    return loadCards(list, page);
  }

  async function page() {
    const here = starts;
    const { shown, following } = await fetchPage(here.at(-1));
    if (shown.length) {
      const previous = here.length > 1 && (() => turn(here.slice(0, -1)));
      const next = following !== undefined && (() => turn([...here, following]));
      return [
        cards(shown, { describe, actions, onEmpty: () => turn(here) }),
        pager(`Page ${whole(here.length)}`, previous, next),
      ];
    }
    if (here.length === 1) return nothing(showsSuspects, filter);
    // Edits have emptied the last page.
    starts = here.slice(0, -1);
    return page();
  }

  fill(list, await page());
  return [
    heading("Samples", summary(showsSuspects, status.history)),
    filters(model, status, showsSuspects, filter),
    list,
  ];
}

/** A page starts at a sample's number, so the millionth costs no more than the first. */
function historyFrom(api, filter) {
  return async (before) => {
    const samples = await storedSamples(api, { limit: PAGE + 1, before, ...filter });
    const shown = samples.slice(0, PAGE);
    return { shown, following: samples.length > PAGE ? shown.at(-1).number : undefined };
  };
}

/** Every correction shifts the ranking, so a page starts after the samples that were passed. */
function suspectsFrom(api) {
  return async (passed = []) => {
    const { samples } = await api.get("/suspects", { limit: passed.length + PAGE + 1 });
    const rest = samples.filter(({ number }) => !passed.includes(number));
    const page = rest.slice(0, PAGE);
    const inputs = await inputsOf(api, "number", numbersOf(page));
    return {
      shown: page.map((sample) => ({ ...sample, input: inputs.get(sample.number) })),
      following: rest.length > PAGE ? [...passed, ...numbersOf(page)] : undefined,
    };
  };
}

function summary(showsSuspects, { samples, sealed_samples: sealed }) {
  if (showsSuspects) return "Samples whose labels look wrong, each with what the model would say.";
  const older = ` Another ${whole(sealed)} have left it, and cannot be changed.`;
  return [`Newest first, of ${count(samples, "sample")} in the history.`, sealed > 0 && older];
}

function noHistory(model) {
  return empty("samples", "This model keeps no history", [
    "Only the samples in a history can be listed, relabelled or deleted. To start one, run ",
    h("code", `sedem model history ${model} 1GiB`),
  ]);
}

function nothing(showsSuspects, { label, ids }) {
  if (showsSuspects)
    return empty("check", "No label looks wrong", "The model agrees with them all.");
  const why = (label ?? ids) ? "The history holds none that match." : "The history is empty.";
  return empty("samples", "No samples here", why);
}

function describe(sample) {
  const id = h("bdi.id", { title: sample.id }, sample.id);
  return sample.suggested == null
    ? [chip(sample.label), id]
    : [h("s", chip(sample.label)), h("span.instead", icon("arrow"), suggestion(sample))];
}

function filters(model, status, showsSuspects, { label, ids }) {
  const tab = (name, query, current) =>
    h("a", { href: link(model, "samples", query), "aria-current": current && "true" }, name);
  async function chooseLabel() {
    const chosen = await pickLabel("Show one label", labelsOf(status), { create: false });
    if (chosen !== undefined) location.hash = link(model, "samples", { label: chosen });
  }
  const id = h("input", {
    type: "search",
    "aria-label": "Find by id",
    placeholder: "Find by id",
    value: ids,
    autocapitalize: "off",
  });
  function onsubmit(event) {
    event.preventDefault();
    location.hash = link(model, "samples", id.value ? { id: id.value } : {});
  }
  return h(
    "div.row.filters",
    h(
      "div.segments",
      tab("All", {}, !showsSuspects),
      tab("Suspects", { suspects: 1 }, showsSuspects),
    ),
    !showsSuspects && [
      button(label === null ? [icon("labels"), "Any label"] : chip(label), chooseLabel, "", {
        "aria-label": "Show one label",
      }),
      label !== null &&
        h(
          "a.button.quiet",
          { href: link(model, "samples"), "aria-label": "Show every label" },
          icon("close"),
        ),
      h("form", { onsubmit }, id),
    ],
  );
}
