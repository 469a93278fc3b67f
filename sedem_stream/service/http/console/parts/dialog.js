// Questions that must be answered before anything else.

import { h } from "../dom.js";
import { button } from "./widgets.js";

/**
 * Show a dialog, and resolve to its answer. `content(answer)` builds its body, which calls `answer`
 * with a value. Escape, or a click outside, answers undefined.
 */
export function ask(title, content) {
  return new Promise((resolve) => {
    // This resolves at once, and not on the later close event, so the next key finds the result.
    function answer(value) {
      dialog.close();
      dialog.remove();
      resolve(value);
    }
    function onmousedown(event) {
      const isOnBackdrop = event.target === dialog;
      if (!isOnBackdrop) return;
      event.preventDefault();
      answer();
    }
    const dialog = h(
      "dialog",
      { "aria-labelledby": "question", onclose: () => answer(), onmousedown },
      h("div", h("h2", { id: "question" }, title), content(answer)),
    );
    document.body.append(dialog);
    dialog.showModal();
  });
}

/** Confirm something that is hard to undo. The focus starts on Cancel, so a stray Enter is safe. */
export function confirmed(title, consequence, verb, ...choices) {
  return ask(title, (answer) => [
    h("p.muted", consequence),
    choices,
    h(
      "footer",
      button("Cancel", () => answer(false), "", { autofocus: true }),
      button(verb, () => answer(true), ".danger"),
    ),
  ]);
}
