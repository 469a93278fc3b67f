// Building elements. A string child always becomes a text node, so no user's text is ever parsed.

/**
 * Make an HTML element from a tag with its classes, optional attributes, and children, as in
 * `h("a.button.small", { href, onclick }, "Open")`. Children that are false or null are left out.
 */
export function h(selector, ...rest) {
  return build((tag) => document.createElement(tag), selector, rest);
}

/** Make an SVG element, with the arguments of `h`. */
export function svg(selector, ...rest) {
  return build(
    (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag),
    selector,
    rest,
  );
}

/** Replace an element's children. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** Replace the children with a new version of the same content, and keep the focus in its place. */
export function redraw(element, ...children) {
  const focusable = () => [...element.querySelectorAll("a, button, input, select")];
  const focusedIndex = focusable().indexOf(document.activeElement);
  fill(element, children);
  if (focusedIndex < 0) return;
  const candidates = focusable();
  const nearest = candidates[focusedIndex] ?? candidates.at(-1);
  nearest?.focus({ preventScroll: true });
}

function build(create, selector, rest) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    // The Content-Security-Policy refuses a style attribute, and allows this.
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, rest);
}
