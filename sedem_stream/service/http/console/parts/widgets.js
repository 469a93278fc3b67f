// The small pieces that every screen is made of.

import { h } from "../dom.js";
import { percent } from "../format.js";
import { icon } from "./icons.js";

/** A label, as typed. Its colour depends on its text alone, so it is the same on every screen. */
export function chip(label) {
  const text = String(label);
  const hue = [...text].reduce((sum, letter) => (sum * 31 + 137 * letter.codePointAt(0)) % 360, 0);
  return h("span.chip", { "--hue": hue, title: text }, h("bdi", text));
}

export function meter(share) {
  return h("span.meter", h("span.track", { "--share": share ?? 0 }), h("span", percent(share)));
}

export function button(content, onclick, classes = "", attributes = {}) {
  return h(`button${classes}`, { type: "button", onclick, ...attributes }, content);
}

export function heading(title, subtitle, ...actions) {
  return h("header.heading", h("div", h("h1", title), h("p.muted", subtitle)), actions);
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
  const step = (name, action) => button(name, action, "", { disabled: !action });
  const steps = (previous || next) && [step("Previous", previous), step("Next", next)];
  return h("nav.pager", { "aria-label": "Pages" }, h("span.muted", summary), steps);
}
