// How a model is doing, kept up to date while it is looked at.

import { h, redraw } from "../dom.js";
import { bytes, count, percent, whole } from "../format.js";
import { accuracyChart } from "../parts/chart.js";
import { chip } from "../parts/chips.js";
import { icon } from "../parts/icons.js";
import { addLabelNames, takesLabelNames } from "../parts/label_names.js";
import { confusions, figure, headlines, labelScores, missingRecalls } from "../parts/scorecard.js";
import { emptyState } from "../parts/states.js";
import { banner, button, heading, panel, table } from "../parts/widgets.js";
import { link } from "../route.js";
import { weakestFirst } from "./labels.js";

const MAX_LABELS = 8;
const MAX_CONFUSIONS = 6;
const MAX_EVENTS = 6;
const MAX_LABELS_OF_AN_EXPERT = 3;
const DRIFTS = {
  new_look: " took on a new look",
  new_answer: " took over another label's inputs",
};

export function overview({ model, mayWrite, follow }) {
  const view = h("div.stack");
  const show = () => redraw(view, model.status.labels.length ? dashboard(model) : waysToStart());

  function waysToStart() {
    const title = `${model.name} has no labels yet`;
    if (!mayWrite) return emptyState("overview", title, "It has not been taught anything.");
    const way = (iconName, name, text) => [icon(iconName), h("b", name), h("span.muted", text)];
    const go = (screen, content) => h("a.button", { href: link(model.name, screen) }, content);
    const fromNames = way(
      "labels",
      "From label names",
      "Name the labels, and then label a file of texts that has none.",
    );
    return [
      heading(title, "There are several ways to start."),
      h(
        "div.ways",
        go(
          "files",
          way("files", "From a file", "A table or photos that have their labels already."),
        ),
        takesLabelNames(model.status) && button(fromNames, () => addLabelNames(model, show)),
        go("try", way("try", "One by one", "Type a text or drop a photo, and give it a label.")),
      ),
    ];
  }

  show();
  follow(show);
  return view;
}

function dashboard(model) {
  const { name, status } = model;
  const { history, misfits, cascade } = status;
  const kind = status.multi_label ? ", each with any number of labels" : "";
  const isOnlyNamed = status.prequential_accuracy == null && takesLabelNames(status);
  return [
    heading(
      name,
      `Takes ${status.input}${kind}. ${historyInWords(history)}`,
      history?.rebuilding && h("span.badge.live", "Rebuilding after edits"),
      isOnlyNamed &&
        h("a.button.primary", { href: link(name, "files", { purpose: "review" }) }, "Label a file"),
    ),
    history?.error &&
      banner(`The latest rebuild failed, and will be tried again: ${history.error}`),
    misfits.length > 0 &&
      banner(`The latest values no longer fit what the model began with: ${misfits.join(", ")}.`),
    headlines(status),
    cascade && teacherFigures(cascade),
    h(
      "div.columns",
      panel("Recall by label", recalls(name, status)),
      panel("Most often confused", confusions(model, MAX_CONFUSIONS)),
    ),
    panel("Accuracy over time", curve(status)),
    h("div.columns", panel("Experts", experts(status.experts)), panel("Drift", drifts(status))),
  ];
}

function historyInWords(history) {
  return history
    ? `Its history holds ${count(history.samples, "sample")} in ${bytes(history.size_bytes)}.`
    : "";
}

function teacherFigures(cascade) {
  const { answered, deferred, agreement, agreement_low: low, agreement_high: high } = cascade;
  const audited =
    agreement == null
      ? "No answer has been audited yet"
      : `Likely ${percent(low)} to ${percent(high)}, from ${count(cascade.audits, "audit")}`;
  const inconsistent =
    "The teacher disagrees with even the surest answers, so the target is out of reach.";
  const note = cascade.note || (cascade.is_teacher_inconsistent && inconsistent);
  return h(
    "section.stack",
    h("h2", "In front of a teacher"),
    h(
      "dl.figures",
      figure("Calls saved", whole(answered), `Of ${whole(answered + deferred)} queries`),
      figure("Answered alone", percent(cascade.share_answered), "Of the latest queries"),
      figure("Audited agreement", percent(agreement, 1), audited),
      figure("Target", percent(cascade.target_accuracy, 1), "The agreement that was asked for"),
    ),
    note && banner(note),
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
    .slice(0, MAX_LABELS)
    .map((entry) => [
      h("a", { href: link(model, "samples", { label: entry.label }) }, chip(entry.label)),
      whole(entry.count),
      ...labelScores(entry),
    ]);
  return [
    h("div.scores", table(["Weakest first", ">Samples", "Recall", "Precision"], rows)),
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
      labels.slice(0, MAX_LABELS_OF_AN_EXPERT).map(chip),
      labels.length > MAX_LABELS_OF_AN_EXPERT &&
        h("span.muted", `+${whole(labels.length - MAX_LABELS_OF_AN_EXPERT)}`),
    ),
  ]);
  return table(["Expert", ">Added at", "Labels"], rows);
}

function drifts(status) {
  const total = Object.values(status.drifts).reduce((sum, each) => sum + each, 0);
  const latest = status.events
    .filter(({ kind }) => kind in DRIFTS)
    .reverse()
    .slice(0, MAX_EVENTS);
  const rows = latest.map(({ kind, label, at }) => [
    [label == null ? "A label" : chip(label), DRIFTS[kind]],
    whole(at),
  ]);
  const summary = total ? `${count(total, "drift")} in all.` : "No label has drifted.";
  const areAllListed = total > 0 && total <= rows.length;
  return [
    rows.length > 0 && table(["Latest first", ">At sample"], rows),
    !areAllListed && h("p.muted", summary),
  ];
}
