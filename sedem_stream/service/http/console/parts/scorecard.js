// The model's own scorecard, as each screen shows it.

import { h } from "../dom.js";
import { whole } from "../format.js";
import { meter } from "./widgets.js";

const total = (labels, field) => labels.reduce((sum, each) => sum + (each[field] ?? 0), 0);

/** Unlike `samples_seen`, this leaves out the samples of forgotten labels. */
export const samplesHeld = ({ labels }) => total(labels, "count");

/** The samples behind the accuracy. */
export const samplesScored = ({ labels }) => total(labels, "recall_count");

/** `figure` is the name of a field of the status. */
export const whyMissing = ({ missing }, figure) => missing[figure] ?? "Not measured yet";

/** Why some labels have no recall, if any has none. */
export function missingRecalls(status) {
  if (status.labels.every(({ recall }) => recall != null)) return false;
  return h("p.muted.small", status.missing.recalls ?? "A label needs two samples for a recall.");
}

/** A label's recall and its precision, as two cells of a table, each with the count behind it. */
export function labelScores({ recall, recall_count, precision, precision_count }) {
  const score = (share, count) => [
    meter(share),
    count > 0 && h("span.behind.muted.small", `of ${whole(count)}`),
  ];
  return [score(recall, recall_count), score(precision, precision_count)];
}
