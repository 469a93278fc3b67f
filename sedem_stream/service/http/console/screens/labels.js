// Every label, to find, rename, merge or forget.

import { h, redraw } from "../dom.js";
import { alphabetical, count, whole } from "../format.js";
import { confirmed } from "../parts/dialog.js";
import { labelsOf, newSource, warnOfLeftovers } from "../parts/edits.js";
import { icon } from "../parts/icons.js";
import { pickLabel } from "../parts/label_picker.js";
import { attempt, notify } from "../parts/notices.js";
import { labelScores, missingRecalls } from "../parts/scorecard.js";
import { empty } from "../parts/states.js";
import { button, chip, heading, pager, table } from "../parts/widgets.js";
import { link } from "../route.js";

const PAGE = 50;

const byName = (a, b) => alphabetical(a.label, b.label);
/** Labels with no recall yet come last, the rarest first. */
export const weakestFirst = (a, b) =>
  (a.recall ?? 2) - (b.recall ?? 2) || a.count - b.count || byName(a, b);
const ORDERS = {
  "By name": byName,
  "Weakest first": weakestFirst,
  "Largest first": (a, b) => b.count - a.count,
};

export function labels({ model, api, status, mayWrite }) {
  if (!status.labels.length)
    return empty("labels", "No labels yet", "A label appears with its first sample.");
  const view = h("div.stack");
  const search = h("input", {
    type: "search",
    "aria-label": "Find a label",
    placeholder: "Find a label",
    oninput: () => show(0),
  });
  const order = h(
    "select",
    { "aria-label": "Order", onchange: () => show(0) },
    Object.keys(ORDERS).map((name) => h("option", name)),
  );
  let start = 0;

  function show(from) {
    const wanted = search.value.trim().toLowerCase();
    const found = status.labels
      .filter(({ label }) => String(label).toLowerCase().includes(wanted))
      .sort(ORDERS[order.value]);
    if (!found.length)
      return redraw(view, empty("labels", "No label matches", "Try fewer letters."));
    start = from < found.length ? from : Math.max(0, from - PAGE);
    const end = Math.min(start + PAGE, found.length);
    const turn = (to) => () => (show(to), scrollTo(0, 0));
    redraw(
      view,
      h(
        "div.panel.all-labels",
        table(["Label", ">Samples", "Recall", "Precision", ">"], found.slice(start, end).map(row)),
      ),
      missingRecalls(status),
      pager(
        `${whole(start + 1)}–${whole(end)} of ${whole(found.length)}`,
        start > 0 && turn(start - PAGE),
        end < found.length && turn(end),
      ),
    );
  }

  function row(entry) {
    const { label } = entry;
    const action = (content, name, change) =>
      button(content, () => attempt(() => change(entry)), ".small.quiet", {
        "aria-label": `${name} ${label}`,
        title: name,
      });
    return [
      h("a", { href: link(model, "samples", { label }) }, chip(label)),
      whole(entry.count),
      ...labelScores(entry),
      mayWrite && [
        action([icon("pencil"), h("span", "Rename or merge")], "Rename or merge", rename),
        action(icon("trash"), "Forget", forget),
      ],
    ];
  }

  async function refresh() {
    status = await api.get("");
    show(start);
  }

  /** The action of a notice. Only a model with a history can take a write back. */
  function undoOf(source) {
    async function undo() {
      await api.post("/undo", { source, wait: false });
      await refresh();
      notify("Took it back");
    }
    return status.history && ["Undo", undo];
  }

  async function rename({ label, count: size }) {
    const others = () => labelsOf(status).filter((each) => each !== label);
    const target = await pickLabel(
      ["Rename ", chip(label), ", or merge it into another"],
      others(),
      { create: "Rename to", typedFirst: true },
    );
    if (target === undefined || String(target) === String(label)) return;
    // The stream may have brought that label since this screen was drawn.
    status = await api.get("");
    const merges = others().some((each) => String(each) === String(target));
    const consequence = `Its ${count(size, "sample")} will count as the other label's.`;
    if (
      merges &&
      !(await confirmed(["Merge ", chip(label), " into ", chip(target), "?"], consequence, "Merge"))
    )
      return;
    const source = newSource();
    await api.post("/rename", { label, new_label: target, source });
    await refresh();
    notify(
      [merges ? "Merged " : "Renamed ", chip(label), merges ? " into " : " to ", chip(target)],
      { action: undoOf(source) },
    );
  }

  async function forget({ label }) {
    const erase = h("input", { type: "checkbox" });
    const choice =
      status.history && h("label.check", erase, "Also erase its samples from the disk");
    if (
      !(await confirmed(
        ["Forget ", chip(label), "?"],
        "The model will stop giving this answer. It can be taught again.",
        "Forget",
        choice,
      ))
    )
      return;
    const source = newSource();
    const receipt = await api.post("/forget", { label, erase: erase.checked, source });
    await refresh();
    notify(["Forgot ", chip(label)], { action: !erase.checked && undoOf(source) });
    warnOfLeftovers(receipt);
  }

  show(0);
  return [
    heading(
      "Labels",
      "Each kept sample is answered as if it had not been learned.",
      h("div.naming", search, order),
    ),
    view,
  ];
}
