// Every label, to find, add, rename, merge or forget.

import { h, redraw } from "../dom.js";
import { alphabetical, count, whole } from "../format.js";
import { chip } from "../parts/chips.js";
import { confirmed } from "../parts/dialog.js";
import { caveatsOf, undoOf } from "../parts/edits.js";
import { icon } from "../parts/icons.js";
import { addLabelNames, takesLabelNames } from "../parts/label_names.js";
import { attempt } from "../parts/notices.js";
import { pickLabel } from "../parts/picker.js";
import { labelScores, missingRecalls } from "../parts/scorecard.js";
import { emptyState } from "../parts/states.js";
import { announce, forgetUndos } from "../parts/undo.js";
import { button, heading, paged, table } from "../parts/widgets.js";
import { bookmark, link } from "../route.js";

const PAGE_SIZE = 50;

const byName = (a, b) => alphabetical(a.label, b.label);
/** Compare by recall. Labels that have none yet come last, with the rarest first. */
export const weakestFirst = (a, b) =>
  (a.recall ?? 2) - (b.recall ?? 2) || a.count - b.count || byName(a, b);
const ORDERS = {
  "By name": byName,
  "Weakest first": weakestFirst,
  "Largest first": (a, b) => b.count - a.count,
};

export function labels({ model, mayWrite, follow }) {
  const view = h("div.stack");
  function showFirstPage() {
    bookmark.set({ search: search.value, order: order.value, start: 0 });
    show();
  }
  const search = h("input", {
    type: "search",
    "aria-label": "Find a label",
    placeholder: "Find a label",
    value: bookmark.get().search,
    oninput: showFirstPage,
  });
  const order = h(
    "select",
    { "aria-label": "Order", onchange: showFirstPage },
    Object.keys(ORDERS).map((name) =>
      h("option", { selected: name === bookmark.get().order }, name),
    ),
  );

  function show() {
    const { status } = model;
    if (!status.labels.length)
      return redraw(
        view,
        emptyState("labels", "No labels yet", "A label appears with its first sample."),
      );
    const wanted = search.value.trim().toLowerCase();
    const found = status.labels
      .filter(({ label }) => String(label).toLowerCase().includes(wanted))
      .sort(ORDERS[order.value]);
    if (!found.length)
      return redraw(view, emptyState("labels", "No label matches", "Try fewer letters."));
    const page = paged(found, PAGE_SIZE, show);
    const headers = ["Label", ">Samples", "Recall", "Precision", ">"];
    redraw(
      view,
      h("div.panel.scores.all-labels", table(headers, page.items.map(row))),
      missingRecalls(status),
      page.pager,
    );
  }

  function row(entry) {
    const { label } = entry;
    const seen = { label, as_of: model.latestWrite };
    const action = (content, name, change) =>
      button(content, () => attempt(() => change(seen, entry.count)), ".small.quiet", {
        "aria-label": `${name} ${label}`,
        title: name,
      });
    return [
      h("a", { href: link(model.name, "samples", { label }) }, chip(label)),
      whole(entry.count),
      ...labelScores(entry),
      mayWrite && [
        action([icon("pencil"), h("span", "Rename or merge")], "Rename or merge", rename),
        action(icon("trash"), "Forget", forget),
      ],
    ];
  }

  /** Make a write, and then redraw the list, even if the write was refused. */
  async function write(path, body) {
    try {
      return await model.write(path, body);
    } finally {
      await model.refreshSoon();
      show();
    }
  }

  async function rename(seen, size) {
    const { label } = seen;
    const others = () => model.labels.filter((each) => each !== label);
    const title = ["Rename ", chip(label), ", or merge it into another"];
    const target = await pickLabel(title, others(), { create: "Rename to" });
    if (target === undefined || String(target) === String(label)) return;
    // The stream may have brought that label since this screen was drawn.
    await model.refresh();
    const merges = others().some((each) => String(each) === String(target));
    const question = ["Merge ", chip(label), " into ", chip(target), "?"];
    const consequence = `Its ${count(size, "sample")} will count as the other label's.`;
    if (merges && !(await confirmed(question, consequence, "Merge"))) return;
    const receipt = await write("/rename", { ...seen, new_label: target });
    const verb = merges ? "Merged " : "Renamed ";
    const joiner = merges ? " into " : " to ";
    announce(() => [verb, chip(label), joiner, chip(target)], undoOf(model, receipt, show));
  }

  async function forget(seen, size) {
    const erase = h("input", { type: "checkbox" });
    const erasure = `Also erase its ${count(size, "sample")} from the disk, which cannot be undone`;
    const choice = model.status.history && h("label.check", erase, erasure);
    const consequence = "The model will stop giving this answer. It can be taught again.";
    if (!(await confirmed(["Forget ", chip(seen.label), "?"], consequence, "Forget", choice)))
      return;
    const receipt = await write("/forget", { ...seen, erase: erase.checked });
    if (erase.checked) forgetUndos();
    const erased = erase.checked && `, and erased ${count(receipt.edited, "sample")}`;
    const undo = !erase.checked && undoOf(model, receipt, show);
    announce(() => ["Forgot ", chip(seen.label), erased], undo, caveatsOf(receipt));
  }

  show();
  follow(show);
  const add =
    mayWrite &&
    takesLabelNames(model.status) &&
    button([icon("plus"), "Add labels"], () => addLabelNames(model, show));
  return [
    heading(
      "Labels",
      "Each kept sample is answered as if it had not been learned.",
      h("div.naming", search, order, add),
    ),
    view,
  ];
}
