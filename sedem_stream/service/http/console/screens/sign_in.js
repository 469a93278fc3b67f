// Asking for a token.

import { token } from "../api.js";
import { h } from "../dom.js";
import { icon } from "../parts/icons.js";
import { banner } from "../parts/widgets.js";

export function signIn(wasRefused, onToken) {
  const field = h("input", {
    type: "password",
    "aria-label": "Token",
    placeholder: "Token",
    required: true,
    pattern: " *[!-~]+ *",
    title: "A token is printable ASCII with no spaces.",
  });
  function onsubmit(event) {
    event.preventDefault();
    token.set(field.value.trim());
    onToken();
  }
  return h(
    "div.state",
    icon("lock"),
    h("h2", "This daemon needs a token"),
    h("p.muted", "Its operator has one for you. It is kept until you close this tab."),
    h("form.naming", { onsubmit }, field, h("button.primary", "Sign in")),
    wasRefused && banner("That token is not one of this daemon's, or no longer is."),
  );
}
