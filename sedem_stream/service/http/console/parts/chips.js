// Showing labels in full, and in such a way that no two different ones look the same.

import { h } from "../dom.js";

// This matches a space at an end or beside another, any other blank, and characters with no glyph.
const INVISIBLE = /^ | $| (?= )|(?<= ) |[^\S ]|[\p{Cc}\p{Cf}\u115f\u1160\u2800\u3164]/u;
// This matches a Cyrillic or Greek letter in a Latin word, where it passes for a Latin one.
const LOOKALIKE =
  /(?<=\p{sc=Latin})[\p{sc=Cyrillic}\p{sc=Greek}]|[\p{sc=Cyrillic}\p{sc=Greek}](?=\p{sc=Latin})/u;
const CONFUSABLE = new RegExp(`(${INVISIBLE.source}|${LOOKALIKE.source})`, "u");
// Emoji and several scripts are spelled with these, and they then show in the letters around them.
const JOINERS = /^[\u200c\u200d]$/;

/** Show a label as typed. Its colour depends on its text alone, so it is the same everywhere. */
export function chip(label) {
  const text = String(label);
  const hue = [...text].reduce((sum, letter) => (sum * 31 + 137 * letter.codePointAt(0)) % 360, 0);
  // The pattern has a group, so the parts at odd indices are the confusable characters.
  const parts = text.split(CONFUSABLE);
  const shapesLetters = (index) =>
    JOINERS.test(parts[index]) && /[^\0-\u02ff]$/u.test(parts[index - 1]);
  const shown = parts.map((part, index) =>
    index % 2 && !shapesLetters(index) ? mark(part) : breakable(part),
  );
  return h("span.chip", { "--hue": hue }, h("bdi", shown));
}

/** Show a sample's label or, in a multi-label model, its list of labels. */
export function chips(target) {
  if (!Array.isArray(target)) return chip(target);
  return h("span.chips", target.length ? target.map(chip) : h("span.muted", "no label"));
}

/** Say whether two labels, or two lists of labels in any order, are the same. */
export function isSame(a, b) {
  const key = (target) => JSON.stringify([target].flat().map(String).sort());
  return key(a) === key(b);
}

/** Let a long_name_like_this wrap between its words. */
function breakable(text) {
  return text.split(/(?<=[_./])(?=\S)/).map((word, index) => [index > 0 && h("wbr"), word]);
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
