// An input, as a person would want to see it: a photo, a text, a row, or the start of a vector.

import { h } from "../dom.js";
import { count, decimal } from "../format.js";
import { withDates } from "./dates.js";

const MAX_CHARACTERS = 400;
const MAX_CELLS = 24;
const MAX_NUMBERS = 6;

/** Show an input. The cells of a row past `maxCells` are folded away. */
export function preview(input, maxCells = MAX_CELLS) {
  const isRow = input?.constructor === Object && !("$photo" in input || "$text" in input);
  if (!isRow) return value(input);
  const cells = Object.entries(withDates(input)).map(([column, cell]) =>
    h(isWide(cell) ? "div.wide" : "div", h("dt", column), h("dd", value(cell))),
  );
  const rest = cells.splice(maxCells);
  return [
    h("dl.cells", cells),
    rest.length > 0 &&
      h("details", h("summary", count(rest.length, "more column")), h("dl.cells", rest)),
  ];
}

function value(cell) {
  if (cell == null || cell === "") return h("span.muted", "–");
  if (typeof cell === "number") return decimal(cell);
  if (Array.isArray(cell)) return vector(cell.flat(Infinity));
  if (cell.$date) return cell.$date.replace("T", " ");
  if (cell.$photo === "") return h("span.muted", "No picture");
  // A browser tells an image's format from its bytes, whatever this says.
  if (cell.$photo)
    return h("img.photo", {
      src: `data:image/jpeg;base64,${cell.$photo}`,
      alt: "Photo",
    });
  return text(cell.$text ?? cell);
}

function text(words) {
  const paragraph = h("p.text", { dir: "auto" }, words.slice(0, MAX_CHARACTERS));
  if (words.length > MAX_CHARACTERS) {
    paragraph.append(
      "… ",
      h("button.small.quiet", { onclick: () => paragraph.replaceChildren(words) }, "Show all"),
    );
  }
  return paragraph;
}

function vector(numbers) {
  const start = numbers.slice(0, MAX_NUMBERS).map(decimal).join(", ");
  return h(
    "p.text",
    start,
    numbers.length > MAX_NUMBERS && h("span.muted", ` … ${count(numbers.length, "number")}`),
  );
}

function isWide(cell) {
  return Array.isArray(cell) || (cell?.$text ?? cell)?.length > 40;
}
