// How a model is doing, kept up to date while it is looked at.

import { fill, h, redraw } from "../dom.js";
import { bytes, count, percent, whole } from "../format.js";
import { accuracyChart } from "../parts/chart.js";
import {
  labelScores,
  missingRecalls,
  samplesHeld,
  samplesScored,
  whyMissing,
} from "../parts/scorecard.js";
import { empty } from "../parts/states.js";
import { banner, chip, heading, panel, table } from "../parts/widgets.js";
import { link } from "../route.js";
import { weakestFirst } from "./labels.js";

const REFRESH_MS = 2000;
const MOST_LABELS = 8;
const MOST_EVENTS = 6;
const MOST_LABELS_OF_AN_EXPERT = 3;
const DRIFTS = {
  new_look: " took on a new look",
  new_answer: " took over another label's inputs",
};

export function overview({ model, api, status, signal }) {
  const trouble = h("div");
  const view = h("div.stack", describe(model, status));
  let drawn = JSON.stringify(status);

  async function refresh() {
    if (signal.aborted) return;
    try {
      const latest = document.hidden ? drawn : JSON.stringify(await api.get(""));
      if (latest !== drawn) redraw(view, describe(model, JSON.parse((drawn = latest))));
      fill(trouble);
    } catch (error) {
      if (!trouble.firstChild)
        fill(trouble, banner(error.message, " These figures may be out of date."));
    }
    setTimeout(refresh, REFRESH_MS);
  }
  setTimeout(refresh, REFRESH_MS);
  return [trouble, view];
}

function describe(model, status) {
  if (!status.labels.length) {
    const how = [
      "Teach it here, or from a file with ",
      h("code", `sedem learn FILE --model ${model}`),
      ".",
    ];
    return empty(
      "overview",
      `${model} has no labels yet`,
      how,
      h("a.button.primary", { href: link(model, "try") }, "Teach it"),
    );
  }
  const { history, misfits } = status;
  return [
    heading(
      model,
      `Takes ${status.input}. ${historyInWords(history)}`,
      history?.rebuilding && h("span.badge.live", "Rebuilding after edits"),
    ),
    history?.error &&
      banner(`The latest rebuild failed, and will be tried again: ${history.error}`),
    misfits.length > 0 &&
      banner(`The latest values no longer fit what the model began with: ${misfits.join(", ")}.`),
    figures(status),
    panel("Accuracy over time", curve(status)),
    h(
      "div.columns",
      panel("Recall by label", recalls(model, status)),
      h("div.stack", panel("Experts", experts(status.experts)), panel("Drift", drifts(status))),
    ),
  ];
}

function historyInWords(history) {
  return history
    ? `Its history holds ${count(history.samples, "sample")} in ${bytes(history.size_bytes)}.`
    : "";
}

function figures(status) {
  const figure = (name, value, note) =>
    h("div.panel", h("dt", name), h("dd.value", value), h("dd.muted.small", note));
  const {
    prequential_accuracy: accuracy,
    retained_accuracy: meanRecall,
    confidence_threshold: threshold,
  } = status;
  const expected =
    accuracy == null
      ? whyMissing(status, "prequential_accuracy")
      : `To expect on new samples, from ${whole(samplesScored(status))} scored`;
  const retained =
    meanRecall == null ? whyMissing(status, "recalls") : "The mean of the labels' recalls";
  const sure =
    threshold == null
      ? whyMissing(status, "confidence_threshold")
      : `95% right above ${percent(threshold)} confidence`;
  return h(
    "dl.figures",
    figure(
      "Samples learned",
      whole(samplesHeld(status)),
      `Of ${count(status.labels.length, "label")}`,
    ),
    figure("Recent accuracy", percent(accuracy, 1), expected),
    figure("Retained accuracy", percent(meanRecall, 1), retained),
    figure("Sure answers", percent(status.coverage), sure),
  );
}

function curve({ accuracy_curve, events, experts, samples_seen }) {
  const points = accuracy_curve.filter(
    (point) => (point.prequential_accuracy ?? point.retained_accuracy) != null,
  );
  if (!points.length)
    return h("p.muted", "The curve begins once the model has been tested on a few more samples.");
  const marks = [
    ...experts
      .filter(({ born_at }) => born_at)
      .map(({ born_at }) => ({ at: born_at, kind: "expert", name: "Expert added" })),
    ...events
      .filter(({ kind }) => kind in DRIFTS)
      .map(({ at }) => ({ at, kind: "drift", name: "Drift" })),
  ];
  return accuracyChart(points, marks, Math.max(samples_seen, points.at(-1).at));
}

function recalls(model, status) {
  const { labels } = status;
  const rows = labels
    .toSorted(weakestFirst)
    .slice(0, MOST_LABELS)
    .map((entry) => [
      h("a", { href: link(model, "samples", { label: entry.label }) }, chip(entry.label)),
      whole(entry.count),
      ...labelScores(entry),
    ]);
  return [
    table(["Weakest first", ">Samples", "Recall", "Precision"], rows),
    missingRecalls(status),
    labels.length > rows.length &&
      h("a", { href: link(model, "labels") }, `All ${count(labels.length, "label")}`),
  ];
}

function experts(all) {
  const rows = all.map(({ id, frozen, born_at, labels }) => [
    h(
      "span.nowrap",
      `${id} `,
      h(frozen ? "span.badge" : "span.badge.live", frozen ? "frozen" : "learning"),
    ),
    whole(born_at),
    h(
      "span.chips",
      labels.slice(0, MOST_LABELS_OF_AN_EXPERT).map(chip),
      labels.length > MOST_LABELS_OF_AN_EXPERT &&
        h("span.muted", `+${whole(labels.length - MOST_LABELS_OF_AN_EXPERT)}`),
    ),
  ]);
  return table(["Expert", ">Added at", "Labels"], rows);
}

function drifts(status) {
  const total = Object.values(status.drifts).reduce((sum, each) => sum + each, 0);
  const latest = status.events
    .filter(({ kind }) => kind in DRIFTS)
    .reverse()
    .slice(0, MOST_EVENTS);
  const rows = latest.map(({ kind, label, at }) => [
    [label == null ? "A label" : chip(label), DRIFTS[kind]],
    whole(at),
  ]);
  return [
    rows.length > 0 && table(["Latest first", ">At sample"], rows),
    (!total || total > rows.length) &&
      h("p.muted", total ? `${count(total, "drift")} in all.` : "No label has drifted."),
  ];
}
