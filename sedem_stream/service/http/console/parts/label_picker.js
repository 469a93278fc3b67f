// Choosing one of thousands of labels by typing, or making a new one.

import { fill, h } from "../dom.js";
import { alphabetical, whole } from "../format.js";
import { ask } from "./dialog.js";
import { chip } from "./widgets.js";

const MOST_LISTED = 50;

/**
 * Resolves to one of `labels`, a new label, or undefined. `create` words the offer of a new one, and
 * false makes none. With `typedFirst`, Enter takes what was typed and not its best match.
 */
export function pickLabel(title, labels, { create = "Create", typedFirst = false } = {}) {
  const sorted = labels.toSorted(alphabetical);
  return ask(title, (answer) => {
    let offered = [];
    let active = 0;
    const list = h("ul.options", {
      id: "options",
      role: "listbox",
      "aria-label": "Labels",
      tabindex: -1,
    });
    const note = h("p.muted.small");
    const search = h("input", {
      role: "combobox",
      "aria-label": "Label",
      "aria-controls": "options",
      "aria-expanded": "true",
      placeholder: create ? "Find a label, or type a new one" : "Find a label",
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: "false",
      oninput: offer,
      onkeydown(event) {
        const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
        if (event.isComposing || !offered.length || !(step || event.key === "Enter")) return;
        event.preventDefault();
        if (step) activate((active + step + offered.length) % offered.length);
        else answer(offered[active]);
      },
    });

    function offer() {
      const typed = search.value;
      const found = matching(sorted, typed);
      const isNew = create && typed.trim() && !found.some((label) => isTyped(label, typed));
      const fresh = isNew ? [likeTheOthers(typed.trim(), labels)] : [];
      const listed = found.slice(0, MOST_LISTED);
      offered = typedFirst ? [...fresh, ...listed] : [...listed, ...fresh];
      const option = (label, place) =>
        h(
          fresh.includes(label) ? "li.fresh" : "li",
          { id: `option-${place}`, role: "option", onclick: () => answer(label) },
          fresh.includes(label) && h("span.muted", `${create} `),
          chip(label),
        );
      fill(list, offered.map(option));
      const hidden = found.length - listed.length;
      fill(
        note,
        hidden
          ? `${whole(hidden)} more. Type to narrow them.`
          : !offered.length && !create && "No label matches.",
      );
      activate(0);
    }

    function activate(place) {
      active = place;
      [...list.children].forEach((option, each) => (option.ariaSelected = each === place));
      list.children[place]?.scrollIntoView({ block: "nearest" });
      search.setAttribute("aria-activedescendant", `option-${place}`);
    }

    offer();
    return [search, list, note];
  });
}

/** The labels that hold `typed`: its equal first, then those that start with it. */
function matching(labels, typed) {
  const wanted = typed.trim().toLowerCase();
  const place = (label) => String(label).toLowerCase().indexOf(wanted);
  const rank = (label) => (isTyped(label, typed) ? 0 : place(label) === 0 ? 1 : 2);
  return labels.filter((label) => place(label) >= 0).sort((a, b) => rank(a) - rank(b));
}

function isTyped(label, typed) {
  return String(label).trim() === typed.trim();
}

/** A label comes back as first given, so among numbers a new 10 must not be the text "10". */
function likeTheOthers(text, labels) {
  const numbered = labels.length && labels.every((label) => typeof label === "number");
  return numbered && /^(0|-?[1-9]\d{0,14})$/.test(text) ? Number(text) : text;
}
