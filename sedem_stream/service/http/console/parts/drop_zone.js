// A place to drop files and folders on, or to choose them from.

import { h } from "../dom.js";
import { icon } from "./icons.js";
import { attempt } from "./notices.js";
import { button } from "./widgets.js";

// These are the hidden files and folders that operating systems leave among a person's own.
const HIDDEN_PATH = /(^|\/)(\.|__MACOSX)/;

/** `onFiles` is given a list of `{file, path}`. Each path starts at the folder that was chosen. */
export function dropZone(title, text, onFiles) {
  const deliver = (gather) =>
    attempt(async () => {
      const chosen = (await gather()).filter(({ path }) => !HIDDEN_PATH.test(path));
      if (!chosen.length) throw new Error("No file was found in what you chose.");
      await onFiles(chosen);
    });
  function chooser(name, attributes) {
    const input = h("input", { type: "file", hidden: true, "aria-label": name, ...attributes });
    input.onchange = () => {
      const chosen = [...input.files].map((file) => ({
        file,
        path: file.webkitRelativePath || file.name,
      }));
      input.value = "";
      if (chosen.length) deliver(() => chosen);
    };
    return input;
  }
  const files = chooser("Files", { multiple: true });
  const folder = chooser("Folder", { webkitdirectory: true });
  const zone = h(
    "div.dropzone",
    {
      ondragover: () => zone.classList.add("over"),
      ondragleave: () => zone.classList.remove("over"),
      ondrop({ dataTransfer }) {
        zone.classList.remove("over");
        // The items are gone once this event is over.
        const items = [...dataTransfer.items].filter(({ kind }) => kind === "file");
        const roots = items.map((item) => item.webkitGetAsEntry() ?? item.getAsFile());
        deliver(async () => (await Promise.all(roots.map(filesUnder))).flat());
      },
    },
    icon("files"),
    h("h2", title),
    h("p.muted", text),
    h(
      "div.row",
      button("Choose files", () => files.click(), ".primary"),
      button("Choose a folder", () => folder.click()),
    ),
    files,
    folder,
  );
  return zone;
}

async function filesUnder(entry) {
  if (entry instanceof File) return [{ file: entry, path: entry.name }];
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    return [{ file, path: entry.fullPath.slice(1) }];
  }
  const reader = entry.createReader();
  const found = [];
  // Each call gives up to a hundred entries, and an empty list at the end.
  for (;;) {
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!entries.length) return found;
    for (const each of await Promise.all(entries.map(filesUnder))) found.push(...each);
  }
}
