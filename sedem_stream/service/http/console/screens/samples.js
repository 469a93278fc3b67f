// What the model has learned: all of it, what a search finds, or the samples whose labels look wrong.

import { fill, h } from "../dom.js";
import { ago, count, whole } from "../format.js";
import { targets } from "../model.js";
import { cards, loadCards, PAGE_SIZE } from "../parts/cards.js";
import { chip, chips, isSame } from "../parts/chips.js";
import { askForLabel, erasure, labelled, caveatsOf, suggestion, undoOf } from "../parts/edits.js";
import { icon } from "../parts/icons.js";
import { attempt } from "../parts/notices.js";
import { pickLabel, pickSource } from "../parts/picker.js";
import { emptyState } from "../parts/states.js";
import { samplesBy, storedSamples } from "../parts/stored_samples.js";
import { announce } from "../parts/undo.js";
import { button, heading, pager, segments } from "../parts/widgets.js";
import { bookmark, link } from "../route.js";

const DELETE_WARNING =
  "A deleted sample is erased from the model and from its disk. This cannot be undone.";
const MAX_SOURCES = 1000;
const MAX_ID_LENGTH = 256;

export async function samples({ model, query, signal }) {
  if (!model.status.history) return noHistory(model);
  const showsSuspects = query.has("suspects");
  const filter = {
    label: query.get("label"),
    source: query.get("source"),
    ids: query.get("id"),
    contains: query.get("search"),
  };
  const fetchPage = showsSuspects ? suspectPages(model) : historyPages(model, filter);
  const summary = h("span");
  const list = h("div.stack");
  /** Return where each page so far begins. The present page is the last. */
  const starts = () => bookmark.get().starts ?? [null];

  /** Give each chosen sample the label that `labelFor(sample)` returns. */
  async function relabel(chosen, labelFor) {
    const labels = chosen.map(labelFor);
    const receipt = await model.write("/relabel", { ...targets(chosen), labels });
    model.refreshSoon();
    const undo = undoOf(model, receipt, () => turn(starts(), chosen[0].id));
    announce(() => labelled("Relabelled", "sample", labels), undo, caveatsOf(receipt));
    return showsSuspects ? chosen : [];
  }

  const accept = (chosen) => relabel(chosen, ({ suggested }) => suggested);
  const keep = (chosen) => relabel(chosen, ({ label }) => label);
  const actions = [
    showsSuspects && { name: "Accept", icon: "check", keys: ["Enter"], run: accept },
    showsSuspects && { name: "Keep", icon: "close", keys: ["X"], run: keep },
    {
      name: "Relabel",
      icon: "labels",
      keys: ["L"],
      choose(chosen) {
        const presentLabels = chosen.map(({ label }) => label);
        return askForLabel(model, "sample", presentLabels);
      },
      run: (chosen, label) => relabel(chosen, () => label),
    },
    erasure(model, "Delete", "sample", DELETE_WARNING),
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
    // A suspect stays only if its label is unchanged, and its suggested label still exists.
    const isKnown = (target) => [target].flat().every((label) => model.labels.includes(label));
    return shown.flatMap((sample) => {
      const latest = fresh.find(({ number }) => number === sample.number);
      const stays = latest && isSame(latest.label, sample.label) && isKnown(sample.suggested);
      return stays ? [{ ...sample, asOf: latest.asOf }] : [];
    });
  }

  let counting;
  /** Count the matches. That searches the whole history, so the page does not wait for it. */
  async function recount() {
    if (showsSuspects)
      return fill(summary, "Samples whose labels look wrong, each with what the model would say.");
    counting?.abort();
    counting = new AbortController();
    const either = AbortSignal.any([signal, counting.signal]);
    const reply = await model.api.get("/samples/count", filter, either).catch(() => null);
    if (!either.aborted) fill(summary, countInWords(reply?.count, filter, model.status.history));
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

/** Link to the sample whose id is the searched text. Go straight there if nothing else matched. */
async function offerId(model, filter, foundNone) {
  const typed = filter.contains;
  if (!typed || typed.length > MAX_ID_LENGTH) return false;
  if (!(await model.list("/samples", { ids: typed })).length) return false;
  const href = link(model.name, "samples", { id: typed });
  if (foundNone) location.replace(href);
  return h("p.muted", "A sample also has this as its id. ", h("a", { href }, "Show it"));
}

/** Return a fetcher of pages of the history. Each starts at a sample's number, so all are quick. */
function historyPages(model, filter) {
  return async (before) => {
    const found = await storedSamples(model, { limit: PAGE_SIZE + 1, before, ...filter });
    const shown = found.slice(0, PAGE_SIZE);
    return { shown, following: found.length > PAGE_SIZE ? shown.at(-1).number : undefined };
  };
}

/** Return a fetcher of pages of suspects. Edits shift the ranking, so it skips those seen. */
function suspectPages(model) {
  return async (start) => {
    const passed = start ?? [];
    const found = await model.list("/suspects", { limit: passed.length + PAGE_SIZE + 1 });
    const rest = found.filter(({ number }) => !passed.includes(number));
    const numbers = rest.slice(0, PAGE_SIZE).map(({ number }) => number);
    const stored = await samplesBy(model, "number", numbers);
    const shown = rest
      .slice(0, PAGE_SIZE)
      .map((each) => ({ ...each, input: stored.get(each.number)?.input }));
    return { shown, following: rest.length > PAGE_SIZE ? [...passed, ...numbers] : undefined };
  };
}

const isFiltered = (filter) => Object.values(filter).some((value) => value !== null);

function countInWords(total, filter, history) {
  if (total === undefined) return "Newest first.";
  const verb = total === 1 ? " matches" : " match";
  const which = isFiltered(filter) ? verb : "";
  const order = total > 1 ? ", newest first" : "";
  const sealed = history?.sealed_samples;
  const older =
    sealed > 0 && ` Another ${whole(sealed)} have left the history, and cannot be listed.`;
  return [`${count(total, "sample")}${which}${order}.`, older];
}

function noHistory({ name }) {
  return emptyState("samples", "This model keeps no history", [
    "Only the samples in a history can be listed, relabelled or deleted. To start one, run ",
    h("code", `sedem model history ${name} 1GiB`),
  ]);
}

function nothing(showsSuspects, filter) {
  if (showsSuspects)
    return emptyState("check", "No label looks wrong", "The model agrees with them all.");
  const why = isFiltered(filter) ? "The history holds none that match." : "The history is empty.";
  return emptyState("samples", "No samples here", why);
}

function describe({ id, label, suggested, confidence, source, written_at }) {
  if (suggested != null)
    return [
      h("s", chips(label)),
      h("span.instead", icon("arrow"), suggestion({ suggested, confidence })),
    ];
  const origin = [id, source, written_at && ago(written_at)].filter(Boolean);
  const parts = origin.map((part, index) => [index > 0 && " · ", h("bdi", part)]);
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
  function choice(field, iconName, draw, pick) {
    const value = query.get(field);
    const choose = () =>
      attempt(async () => {
        const chosen = await pick();
        if (chosen !== undefined) go({ [field]: chosen });
      });
    return h(
      "span.choice",
      button(value === null ? [icon(iconName), `Any ${field}`] : draw(value), choose, "", {
        "aria-label": `Show one ${field}`,
      }),
      value !== null &&
        button(icon("close"), () => go({ [field]: null }), ".quiet", {
          "aria-label": `Show every ${field}`,
        }),
    );
  }
  async function sourceNames() {
    const { sources } = await model.api.get("/sources", { limit: MAX_SOURCES });
    return sources.map(({ name }) => name);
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
