// The small pieces that every screen is made of.

import { h } from "../dom.js";
import { percent } from "../format.js";
import { icon } from "./icons.js";

export function meter(share) {
  return h("span.meter", h("span.track", { "--share": share ?? 0 }), h("span", percent(share)));
}

/** A double click acts once, also if another button has come under the pointer meanwhile. */
export function button(content, act, classes = "", attributes = {}) {
  const onclick = ({ detail }) => detail < 2 && act();
  return h(`button${classes}`, { type: "button", onclick, ...attributes }, content);
}

export function heading(title, subtitle, ...actions) {
  return h("header.heading", h("div", h("h1", title), h("p.muted", subtitle)), actions);
}

/** Each choice is a name, an address or a function, and whether it is the current one. */
export function segments(...choices) {
  const segment = ([name, target, isCurrent]) => {
    const attributes = { "aria-current": isCurrent && "true" };
    if (typeof target === "function") return button(name, target, "", attributes);
    return h("a", { href: target, ...attributes }, name);
  };
  return h("div.segments", choices.filter(Boolean).map(segment));
}

export function panel(title, ...content) {
  return h("section.panel", h("h2", title), content);
}

export function banner(...content) {
  return h("div.banner", { role: "status" }, icon("warning"), h("p", content));
}

/** A header that starts with ">" marks a column of numbers. */
export function table(headers, rows) {
  const cell = (tag, content, column) =>
    h(headers[column][0] === ">" ? `${tag}.end` : tag, content);
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        headers.map((name, column) => cell("th", name.replace(">", ""), column)),
      ),
    ),
    h(
      "tbody",
      rows.map((row) =>
        h(
          "tr",
          row.map((content, column) => cell("td", content, column)),
        ),
      ),
    ),
  );
}

/** `previous` and `next` turn the page, and are false at the list's ends. */
export function pager(summary, previous, next) {
  const step = (name, action) => h("button", { onclick: action, disabled: !action }, name);
  const steps = (previous || next) && [step("Previous", previous), step("Next", next)];
  return h("nav.pager", { "aria-label": "Pages" }, h("span.muted", summary), steps);
}
