// Which label each digit gives. This browser remembers it, so that a digit keeps its meaning.

import { alphabetical } from "../format.js";

const DIGITS = [..."1234567890"];

/** Returns pairs of a digit and its label, for up to ten of a model's labels. */
export function digitKeys({ name, status, labels }) {
  const storageKey = `sedem-digits ${name}`;
  const stored = JSON.parse(localStorage.getItem(storageKey)) ?? {};
  const entries = status.labels
    .map(({ label, count }, place) => ({ label, count, place }))
    .filter(({ count }) => count > 0);
  const entryOf = (known) => entries.find(({ label }) => String(label) === String(known.label));
  const survivors = Object.values(stored).filter(entryOf);
  // With none of its labels left, it is another model under the same name.
  const keys = survivors.length ? stored : {};
  const isKeyed = (entry) => Object.values(keys).some((known) => entryOf(known) === entry);

  for (const [digit, known] of Object.entries(keys)) {
    // A renamed label keeps its place among the model's labels, and its samples.
    const heir = entries.find(({ place, count }) => place === known.place && count >= known.count);
    keys[digit] = entryOf(known) ?? (heir && !isKeyed(heir) ? heir : { ...known, place: null });
  }
  const newcomers = labels.length <= DIGITS.length ? entries.filter((each) => !isKeyed(each)) : [];
  const isOwnDigit = ({ label }) => DIGITS.includes(String(label));
  newcomers.sort((a, b) => isOwnDigit(b) - isOwnDigit(a) || alphabetical(a.label, b.label));
  for (const entry of newcomers) {
    // The digit of a label that has gone is the last to be given out again.
    const unused = DIGITS.filter((digit) => !keys[digit]);
    const own = unused.find((digit) => digit === String(entry.label));
    keys[own ?? unused[0] ?? DIGITS.find((digit) => !entryOf(keys[digit]))] = entry;
  }
  localStorage.setItem(storageKey, JSON.stringify(keys));
  const live = DIGITS.filter((digit) => keys[digit] && entryOf(keys[digit]));
  return live.map((digit) => [digit, keys[digit].label]);
}
