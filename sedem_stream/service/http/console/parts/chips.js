// Labels, shown whole, and so that no two different ones look the same.

import { h } from "../dom.js";

// A space at an end or beside another, any other blank, and characters that have no picture.
const UNSEEN = /^ | $| (?= )|(?<= ) |[^\S ]|[\p{Cc}\p{Cf}\u115f\u1160\u2800\u3164]/u;
// A Cyrillic or Greek letter in a Latin word, where it passes for a Latin one.
const LOOKALIKE =
  /(?<=\p{sc=Latin})[\p{sc=Cyrillic}\p{sc=Greek}]|[\p{sc=Cyrillic}\p{sc=Greek}](?=\p{sc=Latin})/u;
const ODD = new RegExp(`(${UNSEEN.source}|${LOOKALIKE.source})`, "u");
// Emoji and several scripts are spelled with these, and they then show in the letters around them.
const JOINERS = /^[\u200c\u200d]$/;

/** A label, as typed. Its colour depends on its text alone, so it is the same on every screen. */
export function chip(label) {
  const text = String(label);
  const hue = [...text].reduce((sum, letter) => (sum * 31 + 137 * letter.codePointAt(0)) % 360, 0);
  const parts = text.split(ODD);
  const shapesLetters = (place) =>
    JOINERS.test(parts[place]) && /[^\0-\u02ff]$/u.test(parts[place - 1]);
  const shown = parts.map((part, place) =>
    place % 2 && !shapesLetters(place) ? mark(part) : breakable(part),
  );
  return h("span.chip", { "--hue": hue }, h("bdi", shown));
}

/** What a sample is labelled with: one label or, in a multi-label model, a list of them. */
export function chips(target) {
  if (!Array.isArray(target)) return chip(target);
  return h("span.chips", target.length ? target.map(chip) : h("span.muted", "no label"));
}

export function isSame(a, b) {
  const key = (target) => JSON.stringify([target].flat().map(String).sort());
  return key(a) === key(b);
}

/** So that a long_name_like_this wraps between its words. */
function breakable(text) {
  return text.split(/(?<=[_./])(?=\S)/).map((word, place) => [place > 0 && h("wbr"), word]);
}

function mark(character) {
  const code = `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
  if (character === " ") return h("span.odd", { title: "A space" }, character);
  return h(
    "span.odd",
    { title: code },
    /[\p{sc=Cyrillic}\p{sc=Greek}]/u.test(character) ? character : h("small", code),
  );
}
