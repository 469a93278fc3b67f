// Taking back what was done on this screen, the latest first, by the notice's button or by a key.

import { attempt, notify } from "./notices.js";

let undos = [];
let latest = Promise.resolve();

/** Do edits in the order in which they were asked for, so that a quick Undo finds the last. */
export function inTurn(work) {
  const result = latest.then(work);
  latest = result.catch(() => {});
  return result;
}

/**
 * Say what was done. `describe` makes the words, and `undo`, if there is one, takes it back. It may
 * resolve to false, if the person has thought better of it.
 */
export function done(describe, undo, caveat) {
  if (undo) undos.push({ describe, undo });
  notify(describe(), { actions: [undo && ["Undo", undoLatest]], caveat });
}

/** After an erasure, or on another screen, Undo must not reach further back by surprise. */
export function forgetUndos() {
  undos = [];
}

function undoLatest() {
  return attempt(() =>
    inTurn(async () => {
      const step = undos.pop();
      if (!step) return notify("There is nothing to undo here");
      try {
        if ((await step.undo()) === false) return undos.push(step);
      } catch (error) {
        if (error.isCutOff) undos.push(step);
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
