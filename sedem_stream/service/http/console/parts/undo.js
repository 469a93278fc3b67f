// Taking back what was done on this screen, the latest first, by the notice's button or by a key.

import { attempt, notify } from "./notices.js";

let undos = [];
let lastEdit = Promise.resolve();

/** Do edits in the order in which they were asked for, so that a quick Undo finds the last. */
export function enqueue(work) {
  const result = lastEdit.then(work);
  lastEdit = result.catch(() => {});
  return result;
}

/**
 * Say what was done, in the words that `describe()` returns. If `undo` is given, offer to take it
 * back. `undo()` may resolve to false, which means that the person has cancelled it.
 */
export function announce(describe, undo, caveat) {
  if (undo) undos.push({ describe, undo });
  notify(describe(), { actions: [undo && ["Undo", undoLatest]], caveat });
}

/** Empty the stack after an erasure or on a new screen, so that Undo cannot reach past either. */
export function forgetUndos() {
  undos = [];
}

function undoLatest() {
  return attempt(() =>
    enqueue(async () => {
      const step = undos.pop();
      if (!step) return notify("There is nothing to undo here");
      try {
        if ((await step.undo()) === false) return undos.push(step);
      } catch (error) {
        if (error.isConnectionFault) undos.push(step);
        throw error;
      }
      const more = undos.length > 0 && ["Undo more", undoLatest];
      notify(["Undone: ", step.describe()], { actions: [more] });
    }),
  );
}

addEventListener("keydown", (event) => {
  const hasModifier = event.ctrlKey || event.metaKey;
  const isUndo = event.key?.toLowerCase() === (hasModifier ? "z" : "u");
  const isTyping = event.target.matches?.("input:not([type=checkbox]), textarea, select, dialog *");
  if (!isUndo || isTyping || event.repeat || event.shiftKey || event.altKey) return;
  event.preventDefault();
  undoLatest();
});
