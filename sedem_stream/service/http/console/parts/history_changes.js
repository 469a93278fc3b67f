// The two changes that no single write takes back: a rollback, and undoing a whole source.
// A checkpoint made just before is the way back from either.

import { h } from "../dom.js";
import { count } from "../format.js";
import { link } from "../route.js";
import { confirmed } from "./dialog.js";
import { working } from "./notices.js";
import { announce } from "./undo.js";
import { segments } from "./widgets.js";

export function historyTabs({ name }, current) {
  return h(
    "div",
    segments(
      ["Recent writes", link(name, "history"), current === "history"],
      ["Checkpoints", link(name, "checkpoints"), current === "checkpoints"],
    ),
  );
}

/**
 * Ask for confirmation, make a checkpoint, and then call `change()`, which resolves to false if it
 * was called off. `words` has the `question`, its `consequence`, the button's `verb`, and what to
 * say `during` the change and `after` it. `onChange` is called after the change, and after an undo.
 */
export async function changeWithCheckpoint(model, words, change, onChange) {
  const wantsCheckpoint = h("input", { type: "checkbox", checked: true });
  const offer = "Make a checkpoint first, so that this can be undone";
  const choice = h("label.check", wantsCheckpoint, offer);
  if (!(await confirmed(words.question, words.consequence, words.verb, choice))) return;

  // Sweden writes its dates as ISO 8601 does.
  const stamp = new Date().toLocaleString("sv").replace(" ", "-").replaceAll(":", "");
  const name = wantsCheckpoint.checked && `undo-${stamp}`;
  const dropCheckpoint = () => name && model.api.delete(`/checkpoints/${name}`);
  const isDone = await working(words.during, async () => {
    if (name) await model.api.post("/checkpoints", { name });
    try {
      if ((await change()) !== false) return true;
    } catch (error) {
      // If the connection failed, the change may have been made, so the checkpoint is kept.
      if (!error.isConnectionFault) await dropCheckpoint();
      throw error;
    }
    await dropCheckpoint();
  });
  if (!isDone) return;

  await model.refresh();
  const writeAtChange = model.latestWrite;
  async function undo() {
    await model.refresh();
    const later = model.latestWrite - writeAtChange;
    const risk = `The model has had ${count(later, "write")} since. Those will be taken back too.`;
    if (later && !(await confirmed("Undo all the same?", risk, "Undo"))) return false;
    await working("Undoing…", () => model.api.post("/rollback", { name }));
    await dropCheckpoint();
    await model.refresh();
    await onChange();
  }
  await onChange();
  announce(() => words.after, name && undo);
}
