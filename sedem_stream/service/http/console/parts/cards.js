// Samples as cards, to be acted on one at a time or in bulk, by pointer or by keyboard.

import { fill, h } from "../dom.js";
import { icon } from "./icons.js";
import { attempt, report } from "./notices.js";
import { preview } from "./preview.js";
import { load } from "./states.js";
import { inTurn } from "./undo.js";
import { button } from "./widgets.js";

export const PAGE = 24;

/**
 * An action has a `name`, an `icon`, its `keys`, and `run(samples)`, which resolves to the samples
 * that leave the list. It may have `choose(samples)`, which asks first: `run` is then also given the
 * answer, unless there was none. In place of `run`, `edit(sample)` changes only what a card shows.
 *
 * `actions()` lists them. One with no icon has only its keys. `describe(sample)` is a card's caption.
 * `reread(samples, {isStale})` lists those that still belong, as they are now. `onChange` is called after each
 * action, and `onEmpty` once no card is left.
 */
export function cards(samples, { describe, actions, reread, onChange, onEmpty }) {
  const arePhotos = samples.every(({ input }) => input?.$photo != null);
  const list = h(arePhotos ? "ul.cards.tiles" : "ul.cards", { onkeydown });
  const sampleOf = new Map();
  const buttons = actions().filter((action) => action.icon);
  // Cards whose action is under way are passed over, so that quick keys reach the next ones.
  const open = () => [...list.querySelectorAll(".card:not(.busy)")];
  const box = (card) => card.querySelector("input");
  const selected = () => open().filter((card) => box(card).checked);
  let current;

  const everything = h("input", {
    type: "checkbox",
    onchange() {
      select(open(), everything.checked);
      current.focus({ preventScroll: true });
    },
  });
  const tally = h("span");
  const hints = h("div.hints");
  const bulk = buttons.map((action) =>
    button([icon(action.icon), action.name], () => act(action, selected()), ".small"),
  );

  function newCard(sample) {
    const shortcut = (action) =>
      button(icon(action.icon), () => (card.focus(), act(action, [card])), ".small.quiet", {
        "aria-label": action.name,
        title: `${action.name} (${action.keys[0]})`,
        tabindex: -1,
      });
    const card = h(
      "li.card",
      {
        tabindex: -1,
        "data-id": sample.id,
        onfocusin: () => point(card),
        onclick: (event) => clicked(card, event),
      },
      h("input", {
        type: "checkbox",
        "aria-label": `Select ${sample.id}`,
        tabindex: -1,
        onchange: showSelection,
      }),
      h("div.input", preview(sample.input)),
      h("div.caption", describe(sample)),
      // The keys act on a card, so a press must not move the focus to one of its buttons.
      h("div.actions", { onmousedown: (event) => event.preventDefault() }, buttons.map(shortcut)),
    );
    sampleOf.set(card, sample);
    return card;
  }

  function caption(card, isUnsaved = false) {
    const badge = isUnsaved && h("span.badge.warning", "not saved");
    fill(card.querySelector(".caption"), describe(sampleOf.get(card)), badge);
  }

  /** The current card is the list's one stop for the Tab key. */
  function point(card) {
    if (current) current.tabIndex = -1;
    current = card;
    card.tabIndex = 0;
  }

  let lastClicked;
  function clicked(card, { target, shiftKey, detail }) {
    const isSelectingText = !shiftKey && String(getSelection());
    if (target.closest("button, summary, a") || isSelectingText || detail > 1) return;
    const all = open();
    const from = shiftKey && all.includes(lastClicked) ? lastClicked : card;
    const [first, last] = [all.indexOf(from), all.indexOf(card)].sort((a, b) => a - b);
    select(all.slice(first, last + 1), target === box(card) ? target.checked : !box(card).checked);
    getSelection().removeAllRanges();
    lastClicked = card;
    card.focus({ preventScroll: true });
  }

  function select(chosen, checked) {
    for (const card of chosen) box(card).checked = checked;
    showSelection();
  }

  function showSelection() {
    const { length } = selected();
    everything.checked = length > 0 && length === open().length;
    everything.indeterminate = length > 0 && !everything.checked;
    fill(tally, length ? `${length} selected` : "Select all");
    for (const each of bulk) each.disabled = !length;
  }

  function showHints() {
    const hint = ({ keys, name }) => h("span", h("kbd", keys[0]), name);
    const basics = [
      { keys: ["↑↓"], name: "Move" },
      { keys: ["Space"], name: "Select" },
    ];
    const others = actions().filter((action) => !action.icon);
    fill(
      hints,
      h("p", [...basics, ...buttons, { keys: ["U"], name: "Undo" }].map(hint)),
      others.length > 0 && h("p", others.map(hint)),
    );
  }

  function onkeydown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || !event.target.matches(".card")) return;
    // These cards are about to be replaced.
    if (list.closest("[aria-busy]")) return;
    const key = event.key.length === 1 ? event.key.toUpperCase() : event.key;
    const all = open();
    const across = getComputedStyle(list).gridTemplateColumns.split(" ").length;
    const steps = {
      ArrowRight: 1,
      J: 1,
      ArrowLeft: -1,
      K: -1,
      ArrowDown: across,
      ArrowUp: -across,
    };
    const action = actions().find(({ keys }) => keys.includes(key));
    if (key in steps) all[all.indexOf(current) + steps[key]]?.focus();
    else if (key === " ") select([current], !box(current).checked);
    else if (key === "A" || key === "Escape") select(all, key === "A");
    else if (!action) return;
    // A key that is held down must not label inputs that nobody has seen.
    else if (!event.repeat)
      act(action, selected().length ? selected() : all.filter((card) => card === current));
    event.preventDefault();
  }

  async function act(action, targets) {
    if (!targets.length) return;
    const chosen = targets.map((card) => sampleOf.get(card));
    if (action.edit)
      return targets.forEach((card) => (action.edit(sampleOf.get(card)), caption(card)));
    const choice = action.choose ? await attempt(() => action.choose(chosen)) : true;
    if (choice === undefined || choice === false) return;

    const after = open().slice(open().indexOf(targets[0]));
    for (const card of targets) card.classList.add("busy");
    select(targets, false);
    (after.find((card) => !targets.includes(card)) ?? open().at(-1))?.focus();

    await inTurn(async () => {
      await run(action, targets, choice);
      showSelection();
      if (!list.isConnected) return;
      onChange?.();
      if (!list.firstChild) await onEmpty();
      else if (!current.isConnected) (open()[0] ?? list.firstChild).focus();
    });
  }

  async function run(action, targets, choice) {
    const chosen = targets.map((card) => sampleOf.get(card));
    let failure;
    try {
      const gone = await action.run(chosen, choice);
      for (const card of targets) if (gone.includes(sampleOf.get(card))) card.remove();
    } catch (error) {
      failure = error;
    }
    // A card that stays has changed, by this write or by the one that made it stale.
    const hasStayed = targets.some((card) => card.isConnected);
    if (failure ? failure.isStale : hasStayed)
      await bringUpToDate(targets, Boolean(failure)).catch(() => {});
    const left = targets.filter((card) => card.isConnected);
    for (const card of left) {
      card.classList.remove("busy");
      caption(card, Boolean(failure));
    }
    if (!failure) return;
    // The same key must try the same cards again, and not go on to others.
    if (left.length > 1) select(left, true);
    if (!document.querySelector("dialog")) left[0]?.focus();
    report(failure);
  }

  async function bringUpToDate(targets, isStale) {
    const shown = [...list.children];
    const fresh = await reread(
      shown.map((card) => sampleOf.get(card)),
      { isStale },
    );
    for (const card of shown) {
      const sample = sampleOf.get(card);
      const latest = fresh.find(({ number }) => number === sample.number);
      // A card whose action waits its turn must stay as it was when that action was chosen.
      if (card.matches(".busy") && !targets.includes(card)) continue;
      if (!latest) card.remove();
      Object.assign(sample, latest, { input: sample.input });
      caption(card);
    }
  }

  point(fill(list, samples.map(newCard)).firstChild);
  current.dataset.first = "";
  showSelection();
  showHints();
  return {
    parts: [h("div.toolbar", h("label.check", everything, tally), bulk), hints, list],
    samples: () => open().map((card) => sampleOf.get(card)),
    showHints,
  };
}

/** Show other cards in `place`, and hand them the keyboard: the one with the `id`, or the first. */
export async function loadCards(place, produce, id) {
  if (!(await load(place, produce)) || !place.isConnected) return;
  const all = [...place.querySelectorAll(".card")];
  const wanted = all.find((card) => card.dataset.id === id);
  if (!wanted) scrollTo(0, 0);
  if (!document.querySelector("dialog")) (wanted ?? all[0])?.focus({ preventScroll: !wanted });
}
