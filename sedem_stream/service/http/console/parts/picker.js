// Choosing one of thousands of labels, models or sources by typing. Enter takes the highlighted
// line, which is the best match. The typed text itself is offered last, as a new label.

import { fill, h } from "../dom.js";
import { alphabetical, whole } from "../format.js";
import { chip } from "./chips.js";
import { ask } from "./dialog.js";
import { icon } from "./icons.js";
import { button } from "./widgets.js";

const MAX_LISTED = 50;

/** Resolve to one of `labels`, a new label, or undefined. `create` is the verb for a new one. */
export function pickLabel(title, labels, { create = "Create" } = {}) {
  return ask(title, (answer) => finder("label", labels, { create, take: answer }).parts);
}

/** Resolve to a list of labels, which starts as `given`, or to undefined. */
export function pickLabels(title, labels, given) {
  return ask(title, (answer) => {
    let chosen = [...given];
    const shown = h("div.chosen");
    const { parts, reset } = finder("label", labels, {
      create: "Create",
      take: toggle,
      isTicked: (label) => chosen.includes(label),
      onBareEnter: () => answer(chosen),
    });
    function toggle(label) {
      chosen = chosen.includes(label)
        ? chosen.filter((each) => each !== label)
        : [...chosen, label];
      draw();
      reset();
    }
    function draw() {
      const removal = (label) =>
        button([chip(label), icon("close")], () => toggle(label), ".small", {
          "aria-label": `Remove ${label}`,
        });
      fill(shown, chosen.length ? chosen.map(removal) : h("span.muted", "No label"));
    }
    draw();
    const hint = h("span.muted.small", "Enter adds or removes a label. Enter again saves.");
    return [
      shown,
      parts,
      h(
        "footer",
        hint,
        button("Save", () => answer(chosen), ".primary"),
      ),
    ];
  });
}

/** Resolve to one of `names`, to null for the list of all, or to undefined. */
export function pickModel(names) {
  return ask("Go to a model", (answer) => [
    finder("model", names, { take: answer, draw: (name) => name }).parts,
    h(
      "footer",
      button("See all models", () => answer(null)),
    ),
  ]);
}

export function pickSource(names) {
  const draw = (name) => h("bdi", name);
  return ask("Show one source", (answer) => finder("source", names, { take: answer, draw }).parts);
}

/**
 * Build a search field with its list of matches. `take(item)` is called with the chosen one.
 *
 * With `onBareEnter`, no line is highlighted until something is typed or an arrow is pressed, and
 * Enter calls that function while none is.
 */
function finder(noun, items, { take, create, draw = chip, isTicked, onBareEnter }) {
  const sorted = items.toSorted(alphabetical);
  let offered = [];
  let active = 0;
  const list = h("ul.options", {
    id: "options",
    role: "listbox",
    "aria-label": "Matches",
    tabindex: -1,
  });
  const note = h("p.muted.small");
  const search = h("input", {
    role: "combobox",
    "aria-label": `Find a ${noun}`,
    "aria-controls": "options",
    "aria-expanded": "true",
    placeholder: create ? `Find a ${noun}, or type a new one` : `Find a ${noun}`,
    autofocus: true,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    oninput: showMatches,
    onkeydown(event) {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (event.isComposing || !(step || event.key === "Enter")) return;
      event.preventDefault();
      if (step) activate(active < 0 ? 0 : (active + step + offered.length) % offered.length);
      else if (event.repeat) return;
      else if (active in offered) take(offered[active]);
      else onBareEnter?.();
    },
  });

  function showMatches() {
    const typed = search.value;
    const found = matching(sorted, typed);
    const isNew = create && typed.trim() && !found.some((item) => isTyped(item, typed));
    const listed = found.slice(0, MAX_LISTED);
    offered = isNew ? [...listed, likeTheOthers(typed.trim(), items)] : listed;
    const option = (item, index) =>
      h(
        index < listed.length ? "li" : "li.fresh",
        {
          id: `option-${index}`,
          role: "option",
          onclick: ({ detail }) => detail < 2 && take(item),
        },
        index === listed.length && h("span.muted", create),
        draw(item),
        isTicked?.(item) && icon("check"),
      );
    fill(list, offered.map(option));
    const hidden = found.length - listed.length;
    const nothing = !offered.length && !create && `No ${noun} matches.`;
    fill(note, hidden ? `${whole(hidden)} more. Type to narrow them.` : nothing);
    activate(onBareEnter && !typed ? -1 : 0);
  }

  function activate(index) {
    active = index;
    [...list.children].forEach((option, each) => (option.ariaSelected = each === index));
    list.children[index]?.scrollIntoView({ block: "nearest" });
    search.setAttribute("aria-activedescendant", `option-${index}`);
  }

  function reset() {
    search.value = "";
    search.focus();
    showMatches();
  }

  showMatches();
  return { parts: [search, list, note], reset };
}

/** Return the items that contain `typed`: an exact match first, then those that start with it. */
function matching(items, typed) {
  const wanted = typed.trim().toLowerCase();
  const position = (item) => String(item).toLowerCase().indexOf(wanted);
  function rank(item) {
    if (isTyped(item, typed)) return 0;
    return position(item) === 0 ? 1 : 2;
  }
  return items.filter((item) => position(item) >= 0).sort((a, b) => rank(a) - rank(b));
}

function isTyped(item, typed) {
  return String(item).trim() === typed.trim();
}

/** Make a new label a number if all the others are, since a label keeps the type it was given. */
function likeTheOthers(text, labels) {
  const numbered = labels.length && labels.every((label) => typeof label === "number");
  return numbered && /^(0|-?[1-9]\d{0,14})$/.test(text) ? Number(text) : text;
}
