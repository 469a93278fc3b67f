// What the model has learned: all of it, what a search finds, or the samples whose labels look wrong.

import { fill, h } from "../dom.js";
import { ago, count, whole } from "../format.js";
import { targets } from "../model.js";
import { cards, loadCards, PAGE } from "../parts/cards.js";
import { chip, chips, isSame } from "../parts/chips.js";
import { askForLabel, erasure, labelled, leftovers, suggestion, undoOf } from "../parts/edits.js";
import { icon } from "../parts/icons.js";
import { attempt } from "../parts/notices.js";
import { pickLabel, pickSource } from "../parts/picker.js";
import { empty } from "../parts/states.js";
import { samplesBy, storedSamples } from "../parts/stored.js";
import { done } from "../parts/undo.js";
import { button, heading, pager, segments } from "../parts/widgets.js";
import { bookmark, link } from "../route.js";

const ERASED =
  "A deleted sample is erased from the model and from its disk. This cannot be undone.";
const MOST_SOURCES = 1000;
const LONGEST_ID = 256;

export async function samples({ model, query, signal }) {
  if (!model.status.history) return noHistory(model);
  const showsSuspects = query.has("suspects");
  const filter = {
    label: query.get("label"),
    source: query.get("source"),
    ids: query.get("id"),
    contains: query.get("search"),
  };
  const fetchPage = showsSuspects ? suspectsFrom(model) : historyFrom(model, filter);
  const [summary, list] = [h("span"), h("div.stack")];
  /** Where each page so far begins, the present one last. */
  const starts = () => bookmark.get().starts ?? [null];

  async function relabel(chosen, labels) {
    const receipt = await model.write("/relabel", { ...targets(chosen), labels });
    model.refreshSoon();
    const undo = undoOf(model, receipt, () => turn(starts(), chosen[0].id));
    done(() => labelled("Relabelled", "sample", labels), undo, leftovers(receipt));
    return showsSuspects ? chosen : [];
  }

  const accept = (chosen) =>
    relabel(
      chosen,
      chosen.map(({ suggested }) => suggested),
    );
  const keep = (chosen) =>
    relabel(
      chosen,
      chosen.map(({ label }) => label),
    );
  const actions = [
    showsSuspects && { name: "Accept", icon: "check", keys: ["Enter"], run: accept },
    showsSuspects && { name: "Keep", icon: "close", keys: ["X"], run: keep },
    {
      name: "Relabel",
      icon: "labels",
      keys: ["L"],
      choose: (chosen) =>
        askForLabel(
          model,
          "sample",
          chosen.map(({ label }) => label),
        ),
      run: (chosen, label) =>
        relabel(
          chosen,
          chosen.map(() => label),
        ),
    },
    erasure(model, "Delete", "sample", ERASED),
  ].filter(Boolean);

  async function reread(shown, { isStale }) {
    if (isStale) await model.refresh();
    const numbers = shown.map(({ number }) => number);
    const fresh = await model.list("/samples", {
      numbers,
      limit: shown.length,
      label: filter.label,
    });
    if (!showsSuspects) return fresh;
    // The model's doubt was about the label that a suspect had, and may name one that has gone.
    const isKnown = (target) => [target].flat().every((label) => model.labels.includes(label));
    return shown.flatMap((sample) => {
      const latest = fresh.find(({ number }) => number === sample.number);
      const holds = latest && isSame(latest.label, sample.label) && isKnown(sample.suggested);
      return holds ? [{ ...sample, asOf: latest.asOf }] : [];
    });
  }

  let counting;
  /** A search is counted to the history's end, so the page does not wait for that. */
  async function recount() {
    if (showsSuspects)
      return fill(summary, "Samples whose labels look wrong, each with what the model would say.");
    counting?.abort();
    counting = new AbortController();
    const either = AbortSignal.any([signal, counting.signal]);
    const reply = await model.api.get("/samples/count", filter, either).catch(() => null);
    if (!either.aborted) fill(summary, counted(reply?.count, filter, model.status.history));
  }

  function turn(to, id) {
    bookmark.set({ starts: to });
    return loadCards(list, () => model.refresh().then(page), id);
  }

  async function page() {
    const here = starts();
    const { shown, following } = await fetchPage(here.at(-1));
    if (!shown.length && here.length > 1) {
      // Edits have emptied the last page.
      bookmark.set({ starts: here.slice(0, -1) });
      return page();
    }
    recount();
    if (!shown.length) return nothing(showsSuspects, filter);
    const previous = here.length > 1 && (() => turn(here.slice(0, -1)));
    const next = following !== undefined && (() => turn([...here, following]));
    const hooks = {
      describe,
      actions: () => actions,
      reread,
      onChange: recount,
      onEmpty: () => turn(here),
    };
    return [cards(shown, hooks).parts, pager(`Page ${whole(here.length)}`, previous, next)];
  }

  fill(summary, "Newest first.");
  fill(list, await page());
  const byId = await offerId(model, filter, !list.querySelector(".card"));
  return [heading("Samples", summary), filters(model, query), byId, list];
}

/** What was searched for may also be an id. If no text holds it, that is what was meant. */
async function offerId(model, filter, foundNone) {
  const typed = filter.contains;
  if (!typed || typed.length > LONGEST_ID) return false;
  if (!(await model.list("/samples", { ids: typed })).length) return false;
  const href = link(model.name, "samples", { id: typed });
  if (foundNone) location.replace(href);
  return h("p.muted", "A sample also has this as its id. ", h("a", { href }, "Show it"));
}

/** A page starts at a sample's number, so the millionth costs no more than the first. */
function historyFrom(model, filter) {
  return async (before) => {
    const found = await storedSamples(model, { limit: PAGE + 1, before, ...filter });
    const shown = found.slice(0, PAGE);
    return { shown, following: found.length > PAGE ? shown.at(-1).number : undefined };
  };
}

/** Every correction shifts the ranking, so a page starts after the samples that were passed. */
function suspectsFrom(model) {
  return async (start) => {
    const passed = start ?? [];
    const found = await model.list("/suspects", { limit: passed.length + PAGE + 1 });
    const rest = found.filter(({ number }) => !passed.includes(number));
    const numbers = rest.slice(0, PAGE).map(({ number }) => number);
    const stored = await samplesBy(model, "number", numbers);
    const shown = rest
      .slice(0, PAGE)
      .map((each) => ({ ...each, input: stored.get(each.number)?.input }));
    return { shown, following: rest.length > PAGE ? [...passed, ...numbers] : undefined };
  };
}

const isFiltered = (filter) => Object.values(filter).some((value) => value !== null);

function counted(total, filter, history) {
  if (total === undefined) return "Newest first.";
  const which = isFiltered(filter) ? ` ${total === 1 ? "matches" : "match"}` : "";
  const sealed = history?.sealed_samples;
  const older =
    sealed > 0 && ` Another ${whole(sealed)} have left the history, and cannot be listed.`;
  return [`${count(total, "sample")}${which}${total > 1 ? ", newest first" : ""}.`, older];
}

function noHistory({ name }) {
  return empty("samples", "This model keeps no history", [
    "Only the samples in a history can be listed, relabelled or deleted. To start one, run ",
    h("code", `sedem model history ${name} 1GiB`),
  ]);
}

function nothing(showsSuspects, filter) {
  if (showsSuspects)
    return empty("check", "No label looks wrong", "The model agrees with them all.");
  const why = isFiltered(filter) ? "The history holds none that match." : "The history is empty.";
  return empty("samples", "No samples here", why);
}

function describe({ id, label, suggested, confidence, source, written_at }) {
  if (suggested != null)
    return [
      h("s", chips(label)),
      h("span.instead", icon("arrow"), suggestion({ suggested, confidence })),
    ];
  const origin = [id, source, written_at && ago(written_at)].filter(Boolean);
  const parts = origin.map((part, place) => [place > 0 && " · ", h("bdi", part)]);
  return [chips(label), h("span.id", { title: origin.join("\n") }, parts)];
}

function filters(model, query) {
  const showsSuspects = query.has("suspects");
  const tabs = segments(
    ["All", link(model.name, "samples"), !showsSuspects],
    ["Suspects", link(model.name, "samples", { suspects: 1 }), showsSuspects],
  );
  if (showsSuspects) return h("div.row.filters", tabs);

  function go(changes) {
    const fields = Object.entries({ ...Object.fromEntries(query), id: null, ...changes });
    location.hash = link(
      model.name,
      "samples",
      fields.filter(([, value]) => value != null),
    );
  }
  function choice(field, drawing, draw, pick) {
    const value = query.get(field);
    const choose = () =>
      attempt(async () => {
        const chosen = await pick();
        if (chosen !== undefined) go({ [field]: chosen });
      });
    return h(
      "span.choice",
      button(value === null ? [icon(drawing), `Any ${field}`] : draw(value), choose, "", {
        "aria-label": `Show one ${field}`,
      }),
      value !== null &&
        button(icon("close"), () => go({ [field]: null }), ".quiet", {
          "aria-label": `Show every ${field}`,
        }),
    );
  }
  async function sourceNames() {
    return (await model.api.get("/sources", { limit: MOST_SOURCES })).sources.map(
      ({ name }) => name,
    );
  }
  const words = h("input", {
    type: "search",
    "aria-label": "Search",
    placeholder: "Search words, or an id",
    value: query.get("search") ?? query.get("id"),
    autocapitalize: "off",
    maxlength: 512,
  });
  function onsubmit(event) {
    event.preventDefault();
    go({ search: words.value.trim() || null });
  }
  return h(
    "div.row.filters",
    tabs,
    choice("label", "labels", chip, () =>
      pickLabel("Show one label", model.labels, { create: false }),
    ),
    choice(
      "source",
      "history",
      (name) => h("bdi", name),
      async () => pickSource(await sourceNames()),
    ),
    h("form", { onsubmit }, words),
  );
}
