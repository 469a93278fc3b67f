// Samples as cards, to be acted on one at a time or in bulk, by pointer or by keyboard.

import { fill, h } from "../dom.js";
import { icon } from "./icons.js";
import { attempt, report } from "./notices.js";
import { preview } from "./preview.js";
import { load } from "./states.js";
import { enqueue } from "./undo.js";
import { button } from "./widgets.js";

export const PAGE_SIZE = 24;

/**
 * Show samples as cards.
 *
 * - `describe(sample)` returns a card's caption.
 * - `reread(samples, { isStale })` returns those samples that still belong here, as they are now.
 * - `onChange()` is called after each action, and `onEmpty()` once no card is left.
 * - `actions()` lists what a person can do. Each action has these fields:
 *   - `name` and `keys`, and an `icon` if it is also to have a button.
 *   - `choose(samples)`, which is optional, asks a question first. With no answer, nothing is run.
 *   - `run(samples, answer)` does the write, and resolves to the samples that leave the list.
 *   - `edit(sample)`, in place of `run`, changes only what a card shows.
 */
export function cards(samples, { describe, actions, reread, onChange, onEmpty }) {
  const arePhotos = samples.every(({ input }) => input?.$photo != null);
  const list = h(arePhotos ? "ul.cards.tiles" : "ul.cards", { onkeydown });
  const sampleOf = new Map();
  const buttons = actions().filter((action) => action.icon);
  // Cards whose action is under way are passed over, so that quick keys reach the next ones.
  const idleCards = () => [...list.querySelectorAll(".card:not(.busy)")];
  const checkboxOf = (card) => card.querySelector("input");
  const selected = () => idleCards().filter((card) => checkboxOf(card).checked);
  let current;

  const selectAll = h("input", {
    type: "checkbox",
    onchange() {
      select(idleCards(), selectAll.checked);
      current.focus({ preventScroll: true });
    },
  });
  const selectionCount = h("span");
  const hints = h("div.hints");
  const bulkButtons = buttons.map((action) =>
    button([icon(action.icon), action.name], () => act(action, selected()), ".small"),
  );

  function newCard(sample) {
    function actOnCard(action) {
      card.focus();
      return act(action, [card]);
    }
    const shortcut = (action) =>
      button(icon(action.icon), () => actOnCard(action), ".small.quiet", {
        "aria-label": action.name,
        title: `${action.name} (${action.keys[0]})`,
        tabindex: -1,
      });
    const card = h(
      "li.card",
      {
        tabindex: -1,
        "data-id": sample.id,
        onfocusin: () => makeCurrent(card),
        onclick: (event) => onCardClick(card, event),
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

  function showCaption(card, isUnsaved = false) {
    const badge = isUnsaved && h("span.badge.warning", "not saved");
    fill(card.querySelector(".caption"), describe(sampleOf.get(card)), badge);
  }

  /** The current card is the list's one stop for the Tab key. */
  function makeCurrent(card) {
    if (current) current.tabIndex = -1;
    current = card;
    card.tabIndex = 0;
  }

  let lastClicked;
  function onCardClick(card, { target, shiftKey, detail }) {
    const isSelectingText = !shiftKey && String(getSelection());
    if (target.closest("button, summary, a") || isSelectingText || detail > 1) return;
    const all = idleCards();
    const from = shiftKey && all.includes(lastClicked) ? lastClicked : card;
    const [first, last] = [all.indexOf(from), all.indexOf(card)].sort((a, b) => a - b);
    // A click on the checkbox itself has already toggled it.
    const checkbox = checkboxOf(card);
    const isChecked = target === checkbox ? checkbox.checked : !checkbox.checked;
    select(all.slice(first, last + 1), isChecked);
    getSelection().removeAllRanges();
    lastClicked = card;
    card.focus({ preventScroll: true });
  }

  function select(chosen, checked) {
    for (const card of chosen) checkboxOf(card).checked = checked;
    showSelection();
  }

  function showSelection() {
    const { length } = selected();
    selectAll.checked = length > 0 && length === idleCards().length;
    selectAll.indeterminate = length > 0 && !selectAll.checked;
    fill(selectionCount, length ? `${length} selected` : "Select all");
    for (const each of bulkButtons) each.disabled = !length;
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

  /** Return the cards that a key acts on: the selected ones, or else the current one. */
  function keyTargets() {
    if (selected().length) return selected();
    return idleCards().filter((card) => card === current);
  }

  function onkeydown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || !event.target.matches(".card")) return;
    // These cards are about to be replaced.
    if (list.closest("[aria-busy]")) return;
    const key = event.key.length === 1 ? event.key.toUpperCase() : event.key;
    const all = idleCards();
    const columnCount = getComputedStyle(list).gridTemplateColumns.split(" ").length;
    const steps = {
      ArrowRight: 1,
      J: 1,
      ArrowLeft: -1,
      K: -1,
      ArrowDown: columnCount,
      ArrowUp: -columnCount,
    };
    const action = actions().find(({ keys }) => keys.includes(key));
    if (key in steps) all[all.indexOf(current) + steps[key]]?.focus();
    else if (key === " ") select([current], !checkboxOf(current).checked);
    else if (key === "A" || key === "Escape") select(all, key === "A");
    else if (!action) return;
    // A key that is held down must not label inputs that nobody has seen.
    else if (!event.repeat) act(action, keyTargets());
    event.preventDefault();
  }

  async function act(action, targets) {
    if (!targets.length) return;
    const chosen = targets.map((card) => sampleOf.get(card));
    if (action.edit) {
      for (const card of targets) {
        action.edit(sampleOf.get(card));
        showCaption(card);
      }
      return;
    }
    const choice = action.choose ? await attempt(() => action.choose(chosen)) : true;
    if (choice === undefined || choice === false) return;

    const after = idleCards().slice(idleCards().indexOf(targets[0]));
    for (const card of targets) card.classList.add("busy");
    select(targets, false);
    const nextCard = after.find((card) => !targets.includes(card)) ?? idleCards().at(-1);
    nextCard?.focus();

    await enqueue(async () => {
      await run(action, targets, choice);
      showSelection();
      if (!list.isConnected) return;
      onChange?.();
      if (!list.firstChild) await onEmpty();
      else if (!current.isConnected) (idleCards()[0] ?? list.firstChild).focus();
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
    const isOutOfDate = failure ? failure.isStale : hasStayed;
    if (isOutOfDate) await refreshCards(targets, Boolean(failure)).catch(() => {});
    const left = targets.filter((card) => card.isConnected);
    for (const card of left) {
      card.classList.remove("busy");
      showCaption(card, Boolean(failure));
    }
    if (!failure) return;
    // The same key must try the same cards again, and not go on to others.
    if (left.length > 1) select(left, true);
    if (!document.querySelector("dialog")) left[0]?.focus();
    report(failure);
  }

  async function refreshCards(targets, isStale) {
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
      showCaption(card);
    }
  }

  fill(list, samples.map(newCard));
  makeCurrent(list.firstChild);
  current.dataset.first = "";
  showSelection();
  showHints();
  const toolbar = h("div.toolbar", h("label.check", selectAll, selectionCount), bulkButtons);
  return {
    parts: [toolbar, hints, list],
    samples: () => idleCards().map((card) => sampleOf.get(card)),
    showHints,
  };
}

/** Show other cards in `place`, and focus the one with the given `id`, or else the first. */
export async function loadCards(place, produce, id) {
  if (!(await load(place, produce)) || !place.isConnected) return;
  const all = [...place.querySelectorAll(".card")];
  const wanted = all.find((card) => card.dataset.id === id);
  if (!wanted) scrollTo(0, 0);
  if (!document.querySelector("dialog")) (wanted ?? all[0])?.focus({ preventScroll: !wanted });
}
