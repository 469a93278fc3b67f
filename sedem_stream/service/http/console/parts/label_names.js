// Giving a text model labels by their names alone.

import { h } from "../dom.js";
import { count } from "../format.js";
import { ask } from "./dialog.js";
import { undoOf } from "./edits.js";
import { announce } from "./undo.js";
import { button } from "./widgets.js";

const EXAMPLE =
  "billing: Charges, invoices and refunds\nlogin: Passwords and locked accounts\nshipping";

/** Say whether a model can learn from labels' names, which only a text model or a new one can. */
export const takesLabelNames = ({ input, inputs }) => input === null || inputs.input === "text";

/** Ask for names and teach them. `onChange` is called after that, and after an undo. */
export async function addLabelNames(model, onChange) {
  await ask("Name the labels", (answer) => {
    const problem = h("p.problem", { role: "alert" });
    const names = h("textarea", {
      "aria-label": "Labels",
      rows: 7,
      placeholder: EXAMPLE,
      dir: "auto",
    });
    const submit = button("Add labels", save, ".primary");
    async function save() {
      // A first text may have to wait for its encoder to load.
      submit.disabled = true;
      submit.textContent = "Adding…";
      problem.textContent = "";
      try {
        const descriptions = parse(names.value);
        const receipt = await model.write("/describe", { descriptions });
        await model.refresh();
        answer();
        const added = count(Object.keys(descriptions).length, "label");
        announce(() => `Described ${added}`, undoOf(model, receipt, onChange));
        await onChange();
      } catch (error) {
        // What was typed stays, to be mended.
        problem.textContent = error.message;
      }
      submit.disabled = false;
      submit.textContent = "Add labels";
    }
    return [
      h("p.muted", "One on each line. A few words after a colon make the first guesses better."),
      names,
      problem,
      h(
        "footer",
        button("Cancel", () => answer()),
        submit,
      ),
    ];
  });
}

function parse(text) {
  const descriptions = new Map();
  for (const line of text.split("\n").filter((each) => each.trim())) {
    // A colon with no space after it is part of a name, as in area:billing.
    const [, name, description = ""] = line.trim().match(/^(.*?)(?:(?:\t|:(?:\s|$))(.*))?$/s);
    if (!name.trim()) throw new Error(`“${line.trim()}” has no name before its colon.`);
    if (descriptions.has(name.trim())) throw new Error(`“${name.trim()}” is there twice.`);
    descriptions.set(name.trim(), description.trim());
  }
  if (!descriptions.size) throw new Error("Type at least one label.");
  return Object.fromEntries(descriptions);
}
