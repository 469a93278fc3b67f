// The model's own scorecard, as each screen shows it.

import { h } from "../dom.js";
import { count, percent, whole } from "../format.js";
import { link } from "../route.js";
import { chip } from "./chips.js";
import { meter, table } from "./widgets.js";

/** Count the learned samples. Unlike `samples_seen`, this leaves out those of forgotten labels. */
export function samplesHeld({ labels, multi_label, samples_seen }) {
  return multi_label ? samples_seen : labels.reduce((sum, each) => sum + each.count, 0);
}

/** Return the reason why a status lacks a figure, given the name of the figure's field. */
export const whyMissing = ({ missing }, figure) => missing[figure] ?? "Not measured yet";

export function figure(name, value, note) {
  return h("div.panel", h("dt", name), h("dd.value", value), h("dd.muted.small", note));
}

/** Show the four figures that say how good a model is. */
export function headlines(status) {
  const { prequential_accuracy: accuracy, confidence_threshold: threshold } = status;
  const scored = `from ${whole(status.samples_scored)} scored`;
  const expected = status.multi_label ? "Every label right" : "To expect on new samples";
  const sure =
    threshold == null
      ? whyMissing(status, "confidence_threshold")
      : `95% right above ${percent(Math.floor(1000 * threshold) / 1000, 1)} confidence`;
  return h(
    "dl.figures",
    figure(
      "Samples learned",
      whole(samplesHeld(status)),
      `Of ${count(status.labels.length, "label")}`,
    ),
    figure(
      "Recent accuracy",
      percent(accuracy, 1),
      accuracy == null ? whyMissing(status, "prequential_accuracy") : `${expected}, ${scored}`,
    ),
    status.multi_label ? f1(status) : retained(status),
    figure("Sure answers", percent(status.coverage), sure),
  );
}

function retained(status) {
  const { retained_accuracy: share } = status;
  const note = share == null ? whyMissing(status, "recalls") : "The mean of the labels' recalls";
  return figure("Retained accuracy", percent(share, 1), note);
}

function f1(status) {
  const { micro_f1: micro, macro_f1: macro } = status;
  const note = micro == null ? whyMissing(status, "recalls") : `Macro F1 is ${percent(macro, 1)}`;
  return figure("Micro F1", percent(micro, 1), note);
}

/** Show the commonest mistakes, each with a link to the samples of its label. */
export function confusions({ name, status }, limit) {
  if (!status.confusions.length) {
    const isScored = status.prequential_accuracy != null;
    const text = isScored
      ? "No label was taken for another."
      : whyMissing(status, "prequential_accuracy");
    return h("p.muted", text);
  }
  const scored = new Map(status.labels.map(({ label, recall_count }) => [label, recall_count]));
  const row = ({ label, answer, count: times }) => [
    h("a", { href: link(name, "samples", { label }) }, chip(label)),
    chip(answer),
    [whole(times), h("span.muted.small", ` of ${whole(scored.get(label))}`)],
  ];
  return table(["Label", "Taken for", ">Times"], status.confusions.slice(0, limit).map(row));
}

/** Say why some labels have no recall, or return false if all have one. */
export function missingRecalls(status) {
  if (status.labels.every(({ recall }) => recall != null)) return false;
  return h("p.muted.small", status.missing.recalls ?? "A label needs two samples for a recall.");
}

/** Return a label's recall and precision as two cells, each with the count behind it. */
export function labelScores({ recall, recall_count, precision, precision_count }) {
  const score = (share, behind) => [
    meter(share),
    behind > 0 && h("span.behind.muted.small", `of ${whole(behind)}`),
  ];
  return [score(recall, recall_count), score(precision, precision_count)];
}
