// Questions that must be answered before anything else.

import { h } from "../dom.js";
import { button } from "./widgets.js";

/** `content` is given the function that answers. Escape, or a click outside, answers undefined. */
export function ask(title, content) {
  return new Promise((resolve) => {
    // Resolved at once, and not by the later close event, so that the next key finds the result.
    const answer = (value) => (dialog.close(), dialog.remove(), resolve(value));
    const dialog = h(
      "dialog",
      {
        "aria-labelledby": "question",
        onclose: () => answer(),
        onmousedown: (event) => event.target === dialog && (event.preventDefault(), answer()),
      },
      h("div", h("h2", { id: "question" }, title), content(answer)),
    );
    document.body.append(dialog);
    dialog.showModal();
  });
}

/** For what is hard to undo. The focus starts on Cancel, so a stray Enter does no harm. */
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
