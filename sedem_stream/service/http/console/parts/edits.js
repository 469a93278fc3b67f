// What the review queue and the samples have in common: labelling, deleting, and saying how it went.

import { h } from "../dom.js";
import { count, percent } from "../format.js";
import { confirmed } from "./dialog.js";
import { pickLabel } from "./label_picker.js";
import { notify } from "./notices.js";
import { chip } from "./widgets.js";

export const idsOf = (samples) => samples.map(({ id }) => id);
/** An id may have been used twice, and only its number says which sample was shown. */
export const numbersOf = (samples) => samples.map(({ number }) => number);
export const targets = (samples) => ({ ids: idsOf(samples), numbers: numbersOf(samples) });
export const labelsOf = (status) => status.labels.map(({ label }) => label);

/** A source for one write alone, so that Undo takes back that write and no other. */
export function newSource() {
  return `console ${new Date().toISOString()} ${Math.random().toString(36).slice(2)}`;
}

/** Asks for a label. One that is made here joins `labels`, so the next question offers it. */
export function labelChooser(labels, noun) {
  return async (samples) => {
    const label = await pickLabel(`Label ${count(samples.length, noun)}`, labels);
    if (label !== undefined && !labels.includes(label)) labels.push(label);
    return label;
  };
}

/** The model's own answer for a suspect or a waiting input. */
export function suggestion({ suggested, confidence }) {
  return (
    suggested != null && h("span.suggestion", chip(suggested), h("span.muted", percent(confidence)))
  );
}

/** "Labelled 3 inputs as cat". */
export function labelled(verb, noun, samples) {
  const alike = samples.every(({ label }) => label === samples[0].label);
  return [`${verb} ${count(samples.length, noun)}`, alike && [" as ", chip(samples[0].label)]];
}

export function deletion(api, name, noun, consequence, { waiting = false } = {}) {
  return {
    name,
    icon: "trash",
    keys: ["Delete", "Backspace"],
    choose: (samples) => confirmed(`${name} ${count(samples.length, noun)}?`, consequence, name),
    async run(samples) {
      const receipt = await api.post("/delete", { ...targets(samples), waiting });
      const done = reached(samples, receipt);
      if (done.length) notify(`Removed ${count(done.length, noun)}`);
      warnOfLeftovers(receipt);
      return samples;
    },
  };
}

/** The samples that a write did reach. */
export function reached(samples, { expired_ids, unknown_ids, sealed_ids }) {
  const missed = new Set([...expired_ids, ...unknown_ids, ...sealed_ids]);
  return samples.filter(({ id }) => !missed.has(id));
}

/** A write can succeed and still leave something undone, which a person must not overlook. */
export function warnOfLeftovers({ expired_ids, unknown_ids, sealed_ids, checkpoints }) {
  const lost = expired_ids.length + unknown_ids.length;
  const warnings = [
    lost && `${count(lost, "input")} had already gone.`,
    sealed_ids.length &&
      `${count(sealed_ids.length, "sample")} had left the history, and stayed unchanged.`,
    checkpoints.length &&
      `Deleted, but still held by ${count(checkpoints.length, "checkpoint")}: ${checkpoints.join(", ")}.`,
  ].filter(Boolean);
  if (warnings.length) notify(warnings.join(" "), { warning: true });
}
