// Naming a new model or checkpoint. The daemon judges the name.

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

/** To the daemon, an empty name means the model `default`. */
export function requireName(typed) {
  if (!typed.trim()) throw new Error("A name needs more than spaces.");
  return typed.trim();
}
