// Asking for a token.

import { token } from "../api.js";
import { h } from "../dom.js";
import { empty } from "../parts/states.js";
import { banner } from "../parts/widgets.js";

export function signIn(then) {
  const refused = token.get() !== null;
  token.clear();
  const field = h("input", {
    type: "password",
    "aria-label": "Token",
    placeholder: "Token",
    required: true,
    pattern: " *[!-~]+ *",
    title: "A token is printable ASCII with no spaces.",
    "data-first": true,
  });
  function onsubmit(event) {
    event.preventDefault();
    token.set(field.value.trim());
    then();
  }
  return empty(
    "lock",
    "This daemon needs a token",
    "Its operator has one for you. It is kept until you close this tab.",
    h("form.naming", { onsubmit }, field, h("button.primary", "Sign in")),
    refused && banner("That token is not one of this daemon's."),
  );
}
