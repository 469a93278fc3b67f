// The two changes that no single write takes back: a rollback, and undoing a whole source.
// A checkpoint made just before is the way back from either.

import { h } from "../dom.js";
import { count } from "../format.js";
import { link } from "../route.js";
import { confirmed } from "./dialog.js";
import { working } from "./notices.js";
import { done } from "./undo.js";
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
 * Ask, and then make a `change`, which may resolve to false if it was called off. `words` has the
 * `question`, its `consequence`, the button's `verb`, and what to say `during` it and `after` it.
 * `then` is called once the model has changed, also by an undo.
 */
export async function sweepingChange(model, words, change, then) {
  const saves = h("input", { type: "checkbox", checked: true });
  const choice = h("label.check", saves, "Make a checkpoint first, so that this can be undone");
  if (!(await confirmed(words.question, words.consequence, words.verb, choice))) return;

  const stamp = new Date().toLocaleString("sv").replace(" ", "-").replaceAll(":", "");
  const name = saves.checked && `undo-${stamp}`;
  const dropCheckpoint = () => name && model.api.delete(`/checkpoints/${name}`);
  const isDone = await working(words.during, async () => {
    if (name) await model.api.post("/checkpoints", { name });
    try {
      if ((await change()) !== false) return true;
    } catch (error) {
      // After a cut, the change may have been made all the same.
      if (!error.isCutOff) await dropCheckpoint();
      throw error;
    }
    await dropCheckpoint();
  });
  if (!isDone) return;

  await model.refresh();
  const writeThen = model.latestWrite;
  async function undo() {
    await model.refresh();
    const later = model.latestWrite - writeThen;
    const risk = `The model has had ${count(later, "write")} since. Those will be taken back too.`;
    if (later && !(await confirmed("Undo all the same?", risk, "Undo"))) return false;
    await working("Undoing…", () => model.api.post("/rollback", { name }));
    await dropCheckpoint();
    await model.refresh();
    await then();
  }
  await then();
  done(() => words.after, name && undo);
}
