// A form that asks for one name, such as a checkpoint's. The daemon checks its characters.

import { h } from "../dom.js";
import { attempt } from "./notices.js";

export function nameForm(field, verb, create) {
  const name = h("input", {
    "aria-label": field,
    placeholder: field,
    required: true,
    autocapitalize: "off",
  });
  const submit = h("button.primary", verb);
  async function onsubmit(event) {
    event.preventDefault();
    submit.disabled = true;
    await attempt(async () => {
      await create(requireName(name.value));
      name.value = "";
    });
    submit.disabled = false;
  }
  return h("form.naming", { onsubmit }, name, submit);
}

/** Trim a name, and refuse an empty one, which the daemon would take for the model `default`. */
export function requireName(typed) {
  if (!typed.trim()) throw new Error("A name needs more than spaces.");
  return typed.trim();
}
