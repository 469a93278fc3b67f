// The small pieces that every screen is made of.

import { h } from "../dom.js";
import { percent, whole } from "../format.js";
import { bookmark } from "../route.js";
import { icon } from "./icons.js";

export function meter(share) {
  return h("span.meter", h("span.track", { "--share": share ?? 0 }), h("span", percent(share)));
}

/** Make a button. A double click acts once, even if another button has come under the pointer. */
export function button(content, act, classes = "", attributes = {}) {
  const onclick = ({ detail }) => detail < 2 && act();
  return h(`button${classes}`, { type: "button", onclick, ...attributes }, content);
}

export function heading(title, subtitle, ...actions) {
  return h("header.heading", h("div", h("h1", title), h("p.muted", subtitle)), actions);
}

/** Make a row of tabs. Each choice is `[name, address or function, isCurrent]`. */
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

/** Make a table. A header that starts with ">" marks a column that is aligned to the right. */
export function table(headers, rows) {
  function cell(tag, content, column) {
    const isRightAligned = headers[column].startsWith(">");
    return h(isRightAligned ? `${tag}.end` : tag, content);
  }
  function row(contents) {
    const cells = contents.map((content, column) => cell("td", content, column));
    return h("tr", cells);
  }
  const headerCells = headers.map((name, column) => cell("th", name.replace(">", ""), column));
  return h("table", h("thead", h("tr", headerCells)), h("tbody", rows.map(row)));
}

/**
 * Cut out the page of `items` that the bookmark is at. Return its items and a pager, which moves the
 * bookmark and then calls `show`.
 */
export function paged(items, pageSize, show) {
  const lastStart = pageSize * Math.floor((items.length - 1) / pageSize);
  const start = Math.min(bookmark.get().start ?? 0, lastStart);
  const end = Math.min(start + pageSize, items.length);
  function turnTo(newStart) {
    bookmark.set({ start: newStart });
    show();
    scrollTo(0, 0);
  }
  const summary = `${whole(start + 1)}–${whole(end)} of ${whole(items.length)}`;
  const previous = start > 0 && (() => turnTo(start - pageSize));
  const next = end < items.length && (() => turnTo(end));
  return { items: items.slice(start, end), pager: pager(summary, previous, next) };
}

/** Make a pager. `previous` and `next` turn the page, and are false at the list's ends. */
export function pager(summary, previous, next) {
  const step = (name, action) => h("button", { onclick: action, disabled: !action }, name);
  const steps = (previous || next) && [step("Previous", previous), step("Next", next)];
  return h("nav.pager", { "aria-label": "Pages" }, h("span.muted", summary), steps);
}
