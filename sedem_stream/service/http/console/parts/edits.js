// What the screens that label have in common: asking for a label, erasing, and saying how it went.

import { h } from "../dom.js";
import { count, percent } from "../format.js";
import { targets } from "../model.js";
import { chips, isSame } from "./chips.js";
import { confirmed } from "./dialog.js";
import { notify } from "./notices.js";
import { pickLabel, pickLabels } from "./picker.js";
import { forgetUndos } from "./undo.js";

/** Ask what to label some samples with. A list of labels starts as those that all of them have. */
export function askForLabel(model, noun, present) {
  const title = `Label ${count(present.length, noun)}`;
  if (!model.status.multi_label) return pickLabel(title, model.labels);
  const shared = (present[0] ?? []).filter((label) => present.every((set) => set?.includes(label)));
  return pickLabels(title, model.labels, shared);
}

/** Show the model's own answer for a suspect or a waiting input. */
export function suggestion({ suggested, confidence }) {
  return (
    suggested != null &&
    h(
      "span.suggestion",
      chips(suggested),
      confidence != null && h("span.muted", percent(confidence)),
    )
  );
}

/** Describe an edit, as in "Labelled 3 inputs as cat". */
export function labelled(verb, noun, labels) {
  const alike = labels.every((label) => isSame(label, labels[0]));
  return [`${verb} ${count(labels.length, noun)}`, alike && [" as ", chips(labels[0])]];
}

/** Return a function that takes a write back, or false if the model keeps no history. */
export function undoOf(model, { write }, onUndone) {
  return write > 0 && (() => model.undo([write]).then(onUndone));
}

/** Return an action for `cards` that deletes samples, or waiting inputs, after a confirmation. */
export function erasure(model, name, noun, consequence, { waiting = false } = {}) {
  return {
    name,
    icon: "trash",
    keys: ["Delete", "Backspace"],
    choose: (samples) => confirmed(`${name} ${count(samples.length, noun)}?`, consequence, name),
    async run(samples) {
      const receipt = await model.erase({ ...targets(samples), waiting });
      model.refreshSoon();
      forgetUndos();
      notify(`Erased ${count(receipt.edited, noun)}`, { caveat: caveatsOf(receipt) });
      return samples;
    },
  };
}

/** Describe what a successful write has left undone, which a person must not overlook. */
export function caveatsOf({ expired_ids, unknown_ids, sealed_ids, checkpoints }) {
  const lost = expired_ids.length + unknown_ids.length;
  const caveats = [
    lost && `${count(lost, "input")} had already gone.`,
    sealed_ids.length &&
      `${count(sealed_ids.length, "older sample")} had left the history, and stayed unchanged.`,
    checkpoints.length &&
      `Still held by ${count(checkpoints.length, "checkpoint")}: ${checkpoints.join(", ")}.`,
  ];
  return caveats.filter(Boolean).join(" ");
}
