// A place to drop files and folders on, or to choose them from.

import { h } from "../dom.js";
import { icon } from "./icons.js";
import { attempt } from "./notices.js";
import { button } from "./widgets.js";

/** `take` is given a list of `{file, path}`, in which a path starts at the folder that was chosen. */
export function dropZone(title, text, take) {
  const give = (gather) =>
    attempt(async () => {
      const chosen = (await gather()).filter(({ path }) => !/(^|\/)(\.|__MACOSX)/.test(path));
      if (!chosen.length) throw new Error("There is no file in that.");
      await take(chosen);
    });
  function chooser(name, attributes) {
    const input = h("input", { type: "file", hidden: true, "aria-label": name, ...attributes });
    input.onchange = () => {
      const chosen = [...input.files].map((file) => ({
        file,
        path: file.webkitRelativePath || file.name,
      }));
      input.value = "";
      if (chosen.length) give(() => chosen);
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
        give(async () => (await Promise.all(roots.map(walk))).flat());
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

async function walk(entry) {
  if (entry instanceof File) return [{ file: entry, path: entry.name }];
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    return [{ file, path: entry.fullPath.slice(1) }];
  }
  const reader = entry.createReader();
  const found = [];
  // Each reading gives up to a hundred, and the last none.
  for (;;) {
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!entries.length) return found;
    for (const each of await Promise.all(entries.map(walk))) found.push(...each);
  }
}
