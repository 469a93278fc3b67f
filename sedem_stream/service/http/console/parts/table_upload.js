// A table on its way to the daemon, with the person's say in how each column is read.

import { asSentence } from "../api.js";
import { server } from "../connection.js";
import { h } from "../dom.js";
import { bytes, count, whole } from "../format.js";
import { chip } from "./chips.js";
import { load } from "./states.js";
import { banner, panel, table } from "./widgets.js";

// The daemon's options, each of which names columns.
const PARTS = {
  label: "Label",
  id: "Id",
  text: "Text",
  category: "Category",
  number: "Number",
  date: "Date",
  mixed: "As written",
  ignore: "Leave out",
};
// What a file may leave open, with the words by which the daemon then asks for it.
const QUESTIONS = {
  decimal_mark: {
    name: "Decimal mark",
    flag: "--decimal-mark",
    answers: { point: "Point, as in 1.5", comma: "Comma, as in 1,5" },
  },
  date_order: {
    name: "Order of dates",
    flag: "--date-order",
    answers: { dmy: "Day, month, year", mdy: "Month, day, year", ymd: "Year, month, day" },
  },
};
const MOST_COLUMNS = 200;
const MOST_LABELS = 24;
// Room for the rest of the form.
const FORM_BYTES = 1 << 16;

export async function tableUpload(model, chosen) {
  const most = server.limits.max_message_mib * 2 ** 20;
  if (chosen.size > most - FORM_BYTES)
    throw new Error(
      `${chosen.name} has ${bytes(chosen.size)}, and this daemon takes up to ${bytes(most)}. Split it, or give it to the command sedem learn.`,
    );
  // A copy, so that what is learned is what was previewed, even if the file is saved again.
  const file = new File([await chosen.arrayBuffer()], chosen.name);
  const parts = new Map();
  const answers = {};

  function fields(purpose) {
    const named = (part) =>
      [...parts].filter(([, each]) => each === part).map(([column]) => column);
    const options = Object.fromEntries(Object.keys(PARTS).map((part) => [part, named(part)]));
    if (answers.labelAsWritten) options.mixed.push(...options.label);
    const { decimal_mark, date_order, multi_label } = answers;
    return {
      files: file,
      ...options,
      decimal_mark,
      date_order,
      multi_label: purpose === "learn" ? multi_label : null,
    };
  }
  const preview = (purpose, signal) =>
    model.api.upload(
      "/files/preview",
      { ...fields(purpose), purpose: purpose === "learn" ? purpose : "predict" },
      { signal },
    );

  function settings(purpose, onReady) {
    const view = h("div.stack");
    let asking;
    let columns = [];

    function update() {
      onReady(false);
      asking?.abort();
      const { signal } = (asking = new AbortController());
      load(view, async () => {
        const reply = await preview(purpose, signal);
        columns = reply.columns;
        onReady(!reply.problem);
        return draw(reply);
      });
    }

    function choose(name, part) {
      // The column that had this part would otherwise become an input, and give the label away.
      if (part === "label" || part === "id")
        for (const each of columns) if (partOf(each) === part) parts.set(each.name, "ignore");
      parts.set(name, part);
      update();
    }
    const partOf = ({ name, read_as }) => parts.get(name) ?? read_as;

    function row(column) {
      const part = partOf(column);
      const offered =
        part in PARTS
          ? PARTS
          : { [part]: part ? asSentence(part).slice(0, -1) : "Automatic", ...PARTS };
      const select = h(
        part === "label" ? "select.label" : "select",
        {
          "aria-label": `Read ${column.name} as`,
          onchange: () => choose(column.name, select.value),
        },
        Object.entries(offered).map(([value, name]) =>
          h(
            "option",
            { value, selected: value === String(part), disabled: !(value in PARTS) },
            name,
          ),
        ),
      );
      const examples = column.examples.map((example) => h("bdi", example));
      return [
        h("bdi.name", column.name || "(no name)"),
        select,
        h("span.examples.muted", examples.length ? examples : "Empty"),
      ];
    }

    /** Only what the daemon has asked for, or what has been answered. */
    function questions({ problem, notes, multi_label }) {
      const said = [problem, ...notes].join(" ");
      const set = (key, value) => ((answers[key] = value), update());
      const selects = Object.entries(QUESTIONS)
        .filter(([key, { flag }]) => answers[key] || said.includes(flag))
        .map(([key, question]) => {
          const options = Object.entries({ "": "Choose…", ...question.answers });
          const onchange = ({ target }) => set(key, target.value || null);
          return h(
            "label.check",
            question.name,
            h(
              "select",
              { onchange },
              options.map(([value, name]) =>
                h("option", { value, selected: value === answers[key] }, name),
              ),
            ),
          );
        });
      const tick = (key, name, checked) =>
        h(
          "label.check",
          h("input", {
            type: "checkbox",
            checked,
            onchange: ({ target }) => set(key, target.checked),
          }),
          name,
        );
      const isNew = purpose === "learn" && model.status.input === null && !model.status.multi_label;
      const isFound = multi_label && !answers.multi_label;
      const label = columns.find((each) => partOf(each) === "label");
      const asksOfLabels =
        answers.labelAsWritten || (label && /label.*--mixed|--mixed.*label/.test(said));
      if (asksOfLabels) parts.set(label?.name, "label");
      return [
        ...selects,
        isNew &&
          !isFound &&
          tick("multi_label", "A row may have several labels, such as a|b", answers.multi_label),
        asksOfLabels &&
          tick("labelAsWritten", "Take each label as written", answers.labelAsWritten),
      ].filter(Boolean);
    }

    function draw(reply) {
      const { problem, rows, is_whole, notes } = reply;
      // Whatever is the label, or may be chosen as it, tends to be among the first or the last.
      const shown =
        columns.length > MOST_COLUMNS
          ? [...columns.slice(0, MOST_COLUMNS - 10), ...columns.slice(-10)]
          : columns;
      const extent = is_whole
        ? `${count(rows, "row")} will be read.`
        : "This is by the file's first rows. The rest is checked before any is used.";
      const asked = questions(reply);
      return [
        problem && h("div", { role: "alert" }, banner(inConsoleWords(problem))),
        reply.labels.length > 0 && purpose === "learn" && labelsPanel(reply),
        h(
          "section.panel.columns-read",
          h("h2", "Columns"),
          !problem && h("p.muted", extent),
          asked.length > 0 && h("div.row.questions", asked),
          table(["Column", "Read as", "Examples"], shown.map(row)),
          shown.length < columns.length &&
            h("p.muted", `${whole(columns.length - shown.length)} more are not shown.`),
          notes.length > 0 &&
            h(
              "ul.notes",
              notes.map((note) => h("li", inConsoleWords(note))),
            ),
        ),
      ];
    }

    update();
    return view;
  }

  async function send(purpose, { signal, onProgress }) {
    const csv = [];
    function onLine(step) {
      if (step.csv) csv.push(step.csv);
      onProgress(step.done, step.total);
    }
    const route = purpose === "learn" ? "/files/learn" : "/files/predict";
    const form = { ...fields(purpose), keep: purpose === "review" || null };
    const last = await model.api.upload(route, form, { signal, onLine });
    return { ...last.result, total: last.done, notes: last.notes, csv };
  }

  const hasLabels = async () =>
    (await preview("predict")).columns.some(({ read_as }) => read_as === "label");
  return { name: file.name, size: file.size, hasLabels, settings, send };
}

function labelsPanel({ labels, label_count, rows, multi_label }) {
  const isLikeIds = !multi_label && rows >= 20 && label_count > rows / 2;
  const rest = label_count - MOST_LABELS;
  return panel(
    `${count(label_count, "label")}${multi_label ? ", any number for each row" : ""}`,
    isLikeIds &&
      banner("Most rows have a label of their own. Check that the right column is the label."),
    h(
      "p.chips",
      labels
        .slice(0, MOST_LABELS)
        .map((each) => h("span.suggestion", chip(each.label), h("span.muted", whole(each.count)))),
      rest > 0 && h("span.muted", `and ${whole(rest)} more`),
    ),
  );
}

/** The readers' advice names the command's flags, for which the console has choices. */
export function inConsoleWords(message) {
  if (/^give --label with/i.test(message))
    return "Choose the column that holds the labels. If the file has none, choose “Label it” above.";
  const names = { ...PARTS, "multi-label": "A row may have several labels" };
  const text = message
    .replace(/^[^:']*'?[^:']*\.(csv|tsv|txt|jsonl?|xls[xm]): /i, "")
    .replace(/teach a new model with --/, "a new model can read it as --")
    .replace(/give --(decimal-mark|date-order)\b.*/, "choose which below")
    .replace(/give --(\w+) with one of these columns/, "choose --$1 for one of these columns")
    .replace(/give ((?:--\w+(?:,| or) )*--\w+) with the column/g, "read the column as $1")
    .replace(/give the column to/, "read the column as")
    .replace(/give --/g, "choose --")
    .replace(/--([a-z-]+)/g, (flag, name) =>
      Object.hasOwn(names, name) ? `“${names[name]}”` : flag,
    )
    .replaceAll("`", "");
  return text.endsWith(".") ? text : asSentence(text);
}
