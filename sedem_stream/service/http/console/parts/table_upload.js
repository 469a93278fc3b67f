// Uploading a table, with a preview in which a person chooses how each column is read.

import { asSentence } from "../api.js";
import { server } from "../connection.js";
import { h } from "../dom.js";
import { bytes, count, whole } from "../format.js";
import { chip } from "./chips.js";
import { load } from "./states.js";
import { banner, panel, table } from "./widgets.js";

// The roles that a column can be given. Each is an option of the daemon, which names columns.
const ROLES = {
  label: "Label",
  id: "Id",
  text: "Text",
  category: "Category",
  number: "Number",
  date: "Date",
  mixed: "As written",
  ignore: "Leave out",
};
// The questions that a file may leave open. The daemon asks one by naming its flag in a message.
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
const MAX_COLUMNS = 200;
const MAX_LABELS = 24;
// This much of a request is left for the form's other fields.
const FORM_BYTES = 1 << 16;

/**
 * Prepare to upload a table. The result has the file's `name` and `size`, and these functions:
 *
 * - `hasLabels()` says whether the file seems to be labelled.
 * - `settings(purpose, onReady)` builds the preview, and tells `onReady` whether it can be sent.
 * - `send(purpose, { signal, onProgress })` uploads it, and resolves to the outcome.
 */
export async function tableUpload(model, chosen) {
  const maxBytes = server.limits.max_message_mib * 2 ** 20;
  if (chosen.size > maxBytes - FORM_BYTES)
    throw new Error(
      `${chosen.name} has ${bytes(chosen.size)}, and this daemon takes up to ${bytes(maxBytes)}. Split it, or give it to the command sedem learn.`,
    );
  // The file is copied, so that what is learned is what was previewed even if it is saved again.
  const file = new File([await chosen.arrayBuffer()], chosen.name);
  const chosenRoles = new Map();
  const answers = {};

  function fields(purpose) {
    const named = (role) =>
      [...chosenRoles].filter(([, each]) => each === role).map(([column]) => column);
    const options = Object.fromEntries(Object.keys(ROLES).map((role) => [role, named(role)]));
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
    let pendingPreview;
    let columns = [];

    function update() {
      onReady(false);
      pendingPreview?.abort();
      pendingPreview = new AbortController();
      const { signal } = pendingPreview;
      load(view, async () => {
        const reply = await preview(purpose, signal);
        columns = reply.columns;
        onReady(!reply.problem);
        return draw(reply);
      });
    }

    function choose(name, role) {
      // The column that had this role would otherwise become an input, and give the label away.
      if (role === "label" || role === "id")
        for (const each of columns) if (roleOf(each) === role) chosenRoles.set(each.name, "ignore");
      chosenRoles.set(name, role);
      update();
    }
    const roleOf = ({ name, read_as }) => chosenRoles.get(name) ?? read_as;

    function row(column) {
      const role = roleOf(column);
      // The daemon may read a column in a way that cannot be chosen, such as an embedding.
      const roleName = role ? asSentence(role).slice(0, -1) : "Automatic";
      const offered = role in ROLES ? ROLES : { [role]: roleName, ...ROLES };
      const select = h(
        role === "label" ? "select.label" : "select",
        {
          "aria-label": `Read ${column.name} as`,
          onchange: () => choose(column.name, select.value),
        },
        Object.entries(offered).map(([value, name]) =>
          h(
            "option",
            { value, selected: value === String(role), disabled: !(value in ROLES) },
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

    /** Build the questions that the daemon has asked, and those that have been answered. */
    function questions({ problem, notes, multi_label }) {
      const messages = [problem, ...notes].join(" ");
      function set(key, value) {
        answers[key] = value;
        update();
      }
      const selects = Object.entries(QUESTIONS)
        .filter(([key, { flag }]) => answers[key] || messages.includes(flag))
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
      const toggle = (key, name, checked) =>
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
      const label = columns.find((each) => roleOf(each) === "label");
      const asksOfLabels =
        answers.labelAsWritten || (label && /label.*--mixed|--mixed.*label/.test(messages));
      if (asksOfLabels) chosenRoles.set(label?.name, "label");
      return [
        ...selects,
        isNew &&
          !isFound &&
          toggle("multi_label", "A row may have several labels, such as a|b", answers.multi_label),
        asksOfLabels &&
          toggle("labelAsWritten", "Take each label as written", answers.labelAsWritten),
      ].filter(Boolean);
    }

    function draw(reply) {
      const { problem, rows, is_whole, notes } = reply;
      // The column of labels tends to be among the first or the last, so both ends are shown.
      const shown =
        columns.length > MAX_COLUMNS
          ? [...columns.slice(0, MAX_COLUMNS - 10), ...columns.slice(-10)]
          : columns;
      const extent = is_whole
        ? `${count(rows, "row")} will be read.`
        : "This preview goes by the file's first rows. The rest is checked before any is used.";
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
  const rest = label_count - MAX_LABELS;
  return panel(
    `${count(label_count, "label")}${multi_label ? ", any number for each row" : ""}`,
    isLikeIds &&
      banner("Most rows have a label of their own. Check that the right column is the label."),
    h(
      "p.chips",
      labels
        .slice(0, MAX_LABELS)
        .map((each) => h("span.suggestion", chip(each.label), h("span.muted", whole(each.count)))),
      rest > 0 && h("span.muted", `and ${whole(rest)} more`),
    ),
  );
}

/** Reword a message that names the flags of `sedem learn`, so that it names the console's choices. */
export function inConsoleWords(message) {
  if (/^give --label with/i.test(message))
    return "Choose the column that holds the labels. If the file has none, choose “Label it” above.";
  const names = { ...ROLES, "multi-label": "A row may have several labels" };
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
