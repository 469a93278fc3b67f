// Which label each digit gives. This browser remembers it, so that a digit keeps its meaning.

import { alphabetical } from "../format.js";

const DIGITS = [..."1234567890"];

/** Return pairs of a digit and its label, for up to ten of a model's labels. */
export function digitKeys({ name, status, labels }) {
  const storageKey = `sedem-digits ${name}`;
  const stored = JSON.parse(localStorage.getItem(storageKey)) ?? {};
  const entries = status.labels
    .map(({ label, count }, place) => ({ label, count, place }))
    .filter(({ count }) => count > 0);
  const entryOf = (known) => entries.find(({ label }) => String(label) === String(known.label));
  const survivingLabels = Object.values(stored).filter(entryOf);
  // If none of the remembered labels is left, this is another model under the same name.
  const keys = survivingLabels.length ? stored : {};
  const hasDigit = (entry) => Object.values(keys).some((known) => entryOf(known) === entry);

  for (const [digit, known] of Object.entries(keys)) {
    // A renamed label keeps its position among the model's labels, and its samples.
    const renamed = entries.find(
      ({ place, count }) => place === known.place && count >= known.count,
    );
    const successor = renamed && !hasDigit(renamed) ? renamed : undefined;
    keys[digit] = entryOf(known) ?? successor ?? { ...known, place: null };
  }
  const allFit = labels.length <= DIGITS.length;
  const newLabels = allFit ? entries.filter((entry) => !hasDigit(entry)) : [];
  // A label that is itself a digit chooses first, so that it gets that digit.
  const isOwnDigit = ({ label }) => DIGITS.includes(String(label));
  newLabels.sort((a, b) => isOwnDigit(b) - isOwnDigit(a) || alphabetical(a.label, b.label));
  for (const entry of newLabels) {
    // The digit of a label that has gone is the last to be given out again.
    const unused = DIGITS.filter((digit) => !keys[digit]);
    const own = unused.find((digit) => digit === String(entry.label));
    const chosen = own ?? unused[0] ?? DIGITS.find((digit) => !entryOf(keys[digit]));
    keys[chosen] = entry;
  }
  localStorage.setItem(storageKey, JSON.stringify(keys));
  const live = DIGITS.filter((digit) => keys[digit] && entryOf(keys[digit]));
  return live.map((digit) => [digit, keys[digit].label]);
}
