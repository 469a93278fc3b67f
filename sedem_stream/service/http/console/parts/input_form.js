// The fields in which a person gives one input. Each has an `element`, `read` and `write`.
// `read` returns the value in the API's form, or null if the field is empty. It throws on a bad value.

import { fill, h } from "../dom.js";
import { withDates } from "./dates.js";
import { icon } from "./icons.js";
import { attempt } from "./notices.js";
import { asJpegOrPng } from "./photos.js";
import { preview } from "./preview.js";

const FIELD_NAMES = { text: "Text", photo: "Photo", image: "Photo" };
const NARROW_KINDS = ["number", "category", "date", "empty"];

/** Build the form for a status's `inputs`, given as `kinds`. Every change raises an input event. */
export function inputForm(kinds, takesRows, limits) {
  if (!takesRows) return field(kinds.input, FIELD_NAMES[kinds.input] ?? "Numbers", limits);
  const fields = Object.entries(kinds).map(([column, kind]) => ({
    column,
    kind,
    ...field(kind, column, limits),
  }));
  const labelled = ({ column, kind, element }) =>
    h(NARROW_KINDS.includes(kind) ? "div" : "div.wide", h("span", column), element);
  return {
    element: h("div.fields", fields.map(labelled)),
    read() {
      const cells = fields
        .map(({ column, read }) => [column, read()])
        .filter(([, cell]) => cell !== null);
      return cells.length ? Object.fromEntries(cells) : null;
    },
    write(stored) {
      const row = withDates(stored);
      for (const { column, write } of fields)
        write(Object.hasOwn(row, column) ? row[column] : null);
    },
  };
}

function field(kind, name, limits) {
  if (kind === "photo" || kind === "image") return photoField(name, limits);
  const line = (attributes) =>
    h("input", { "aria-label": name, autocomplete: "off", ...attributes });
  const area = (placeholder) =>
    h("textarea", { "aria-label": name, rows: 3, dir: "auto", placeholder });
  if (kind === "text") return textField(area("Type or paste a text"), (text) => text);
  if (kind === "category" || kind === "empty") return textField(line(), (text) => text);
  if (kind === "date") return textField(line({ type: "date" }), (text) => ({ $date: text }));
  if (kind === "number") return textField(line(), (text) => number(text, name));
  const numbers = (text) =>
    text
      .split(/[\s,;[\]]+/)
      .filter(Boolean)
      .map((each) => number(each, name));
  return textField(area("Numbers, with commas or spaces between them"), numbers);
}

function textField(element, parse) {
  return {
    element,
    read: () => (element.value.trim() ? parse(element.value) : null),
    write(value) {
      const day = value?.$date?.slice(0, "2024-01-31".length);
      element.value = value?.$text ?? day ?? shortened(value) ?? "";
    },
  };
}

/** Round off a number's noise, so that 1.0999999999999999 shows as 1.1. */
function shortened(value) {
  return typeof value === "number" && value % 1 ? Number(value.toPrecision(12)) : value;
}

function number(text, name) {
  if (!Number.isFinite(Number(text))) throw new Error(`${name}: “${text}” is not a number.`);
  return Number(text);
}

function photoField(name, limits) {
  let photo = null;
  const shown = h("span");
  const chooser = h("input", {
    type: "file",
    accept: "image/*",
    "aria-label": name,
    oninput(event) {
      // The form's own input event is raised once the photo has been read.
      event.stopPropagation();
      loadPhoto(chooser.files[0]);
    },
  });
  const element = h(
    "label.drop",
    {
      ondragover: (event) => event.preventDefault(),
      ondrop(event) {
        event.preventDefault();
        loadPhoto(event.dataTransfer.files[0]);
      },
      onpaste: (event) => loadPhoto(event.clipboardData.files[0]),
    },
    chooser,
    shown,
  );

  function write(value) {
    photo = value;
    fill(shown, photo ? preview(photo) : [icon("photo"), "Drop a photo here, or choose one"]);
  }

  function loadPhoto(file) {
    attempt(async () => {
      if (!file) return;
      chooser.value = "";
      // Base64 takes four bytes for three.
      const maxMebibytes = 0.75 * limits.max_message_mib;
      const sendable = await asJpegOrPng(file);
      if (sendable.size > maxMebibytes * 2 ** 20)
        throw new Error(`${file.name} is too large. The limit is ${maxMebibytes} MiB.`);
      write({ $photo: await base64(sendable) });
      element.dispatchEvent(new Event("input", { bubbles: true }));
    });
  }

  write(null);
  return { element, read: () => photo, write };
}

function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",").at(-1));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}
