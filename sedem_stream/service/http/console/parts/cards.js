// Samples as cards, to be acted on one at a time or in bulk, by pointer or by keyboard.

import { fill, h } from "../dom.js";
import { icon } from "./icons.js";
import { attempt } from "./notices.js";
import { preview } from "./preview.js";
import { load } from "./states.js";
import { button } from "./widgets.js";

export const PAGE = 24;

/**
 * An action has a `name`, an `icon`, its `keys`, and `run(samples)`. It may have `choose(samples)`,
 * which asks first: `run` is then also given the answer, unless there was none. `run` resolves to the
 * samples that leave the list. An action with no icon has only its keys.
 *
 * `describe(sample)` is a card's caption, and `onEmpty` is called once no card is left.
 */
export function cards(samples, { describe, actions, onEmpty }) {
  const arePhotos = samples.every(({ input }) => input?.$photo != null);
  const list = h(arePhotos ? "ul.cards.tiles" : "ul.cards", { onkeydown });
  const sampleOf = new Map();
  const buttons = actions.filter((action) => action.icon);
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
      h("div.actions", buttons.map(shortcut)),
    );
    sampleOf.set(card, sample);
    return card;
  }

  /** The current card is the list's one stop for the Tab key. */
  function point(card) {
    if (current) current.tabIndex = -1;
    current = card;
    card.tabIndex = 0;
  }

  let lastClicked;
  function clicked(card, { target, shiftKey }) {
    if (target.closest("button, summary, a") || (!shiftKey && String(getSelection()))) return;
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
    const action = actions.find(({ keys }) => keys.includes(key));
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
    const choice = action.choose ? await attempt(() => action.choose(chosen)) : true;
    if (choice === undefined || choice === false) return;

    const after = open().slice(open().indexOf(targets[0]));
    for (const card of targets) card.classList.add("busy");
    select(targets, false);
    (after.find((card) => !targets.includes(card)) ?? open().at(-1))?.focus();

    const gone = (await attempt(() => action.run(chosen, choice))) ?? [];
    for (const card of targets) {
      card.classList.remove("busy");
      fill(card.querySelector(".caption"), describe(sampleOf.get(card)));
      if (gone.includes(sampleOf.get(card))) card.remove();
    }
    showSelection();
    if (!list.isConnected) return;
    if (!list.firstChild) onEmpty();
    else if (!current.isConnected) list.firstChild.focus();
  }

  point(fill(list, samples.map(newCard)).firstChild);
  current.dataset.first = "";
  showSelection();
  const hint = (keys, name) => h("span", h("kbd", keys), name);
  const hints = h(
    "p",
    hint("↑↓", "Move"),
    hint("Space", "Select"),
    buttons.map(({ keys, name }) => hint(keys[0], name)),
  );
  const others = actions
    .filter((action) => !action.icon)
    .map(({ keys, name }) => hint(keys[0], name));
  return [
    h("div.toolbar", h("label.check", everything, tally), bulk),
    h("div.hints", hints, others.length > 0 && h("p", others)),
    list,
  ];
}

/** Show other cards in `place`, from the top, and hand them the keyboard. */
export async function loadCards(place, produce) {
  if (!(await load(place, produce)) || !place.isConnected) return;
  scrollTo(0, 0);
  focusCards(place);
}

export function focusCards(place) {
  place.querySelector('.card[tabindex="0"]')?.focus({ preventScroll: true });
}
