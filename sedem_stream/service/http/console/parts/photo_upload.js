// Photos on their way to the daemon, a request's worth at a time, each labelled by its folder.

import { server } from "../connection.js";
import { h } from "../dom.js";
import { alphabetical, count, whole } from "../format.js";
import { asJpegOrPng } from "./photos.js";
import { table } from "./widgets.js";

const SUFFIX = /\.(jpe?g|jfif|png|webp|bmp|gif|avif|tiff?|hei[cf])$/i;
const MOST_A_REQUEST = 256;
const THUMBNAILS = 4;
// Only so many folders are pictured, since a browser decodes each photo whole.
const MOST_PICTURED = 12;

export const isPhoto = ({ file }) => SUFFIX.test(file.name);

/** `photos` are those among a number of `chosen` files. */
export function photoUpload(model, photos, chosen) {
  const paths = photos.map(({ path }) => path.split("/"));
  const isInOne = paths.every((path) => path.length > 1 && path[0] === paths[0][0]);
  // A folder of folders is the collection. A folder of photos is a label.
  const depth = isInOne && paths.some((path) => path.length > 2) ? 1 : 0;
  const folderOf = ({ path }) =>
    path.split("/").length > depth + 1 ? path.split("/")[depth].normalize() : "";
  const folders = Map.groupBy(photos, folderOf);
  const labels = new Map([...folders.keys()].map((folder) => [folder, folder]));
  const labelOf = (photo) => labels.get(folderOf(photo)).trim();
  const name = isInOne ? paths[0][0] : count(photos.length, "photo");

  function settings(purpose, onReady) {
    const learns = purpose === "learn";
    const check = () => onReady(!learns || photos.some(labelOf));
    function row(folder, place) {
      const label = h("input", {
        "aria-label": `Label for ${folder || "the loose photos"}`,
        placeholder: "Leave out",
        value: labels.get(folder),
        oninput: () => (labels.set(folder, label.value), check()),
      });
      const held = folders.get(folder);
      const pictures = place < MOST_PICTURED ? held.slice(0, THUMBNAILS).map(thumbnail) : [];
      const title = [
        h("bdi.name", folder || "Loose photos"),
        h("p.muted.small", count(held.length, "photo")),
      ];
      return [title, ...(learns ? [label] : []), h("span.thumbnails", pictures)];
    }
    check();
    const headers = ["Folder", ...(learns ? ["Label"] : []), "Examples"];
    const others = chosen - photos.length;
    return h(
      "section.panel.columns-read",
      h("h2", count(photos.length, "photo")),
      learns &&
        h("p.muted", "Each folder's photos get its label. Those with no label are left out."),
      table(headers, [...folders.keys()].sort(alphabetical).map(row)),
      others > 0 && h("p.muted", `Left out ${count(others, "other file")}.`),
    );
  }

  /** As for a table, what was learned is taken back if the rest fails or is stopped. */
  async function send(purpose, { signal, onProgress }) {
    const learns = purpose === "learn";
    const wanted = learns ? shuffled(photos.filter(labelOf)) : photos;
    const sum = {
      total: 0,
      learned: 0,
      replaced: 0,
      skipped: 0,
      erased: 0,
      writes: [],
      notes: [],
      csv: [],
    };
    let passed = 0;
    try {
      for await (const part of requests(wanted, sum.notes)) {
        const form = learns
          ? { labels: part.map(labelOf), source: name }
          : { keep: purpose === "review" || null };
        function onLine(step) {
          // Each request's predictions begin with the header.
          if (step.csv)
            sum.csv.push(sum.csv.length ? step.csv.replace(/^file,prediction,.*\n/, "") : step.csv);
          onProgress(passed + step.done, wanted.length);
        }
        const files = part.map(({ sendable }) => sendable);
        const route = learns ? "/files/learn" : "/files/predict";
        const last = await model.api
          .upload(route, { files, ...form }, { onLine })
          .catch((error) => {
            // A damaged photo is skipped, also if it happens to be alone in its request.
            if (part.length === wanted.length || !error.message.startsWith("No photo can be read"))
              throw error;
            return { done: 0, notes: [error.message] };
          });
        for (const key of ["learned", "replaced", "skipped", "erased"])
          sum[key] += last.result?.[key] ?? 0;
        sum.writes.push(...(last.result?.writes ?? []));
        sum.notes.push(...last.notes);
        sum.total += last.done;
        passed += part.length;
        signal.throwIfAborted();
      }
      if (!passed) throw new Error(sum.notes[0]);
    } catch (error) {
      if (sum.writes.length && !error.isCutOff) await model.undo(sum.writes);
      throw error;
    }
    return sum;
  }

  const size = photos.reduce((total, { file }) => total + file.size, 0);
  return { name, size, isPhotos: true, hasLabels: () => folders.size > 1, settings, send };
}

/** Yields the photos in parts that fit a request, each photo with its `sendable` file. */
async function* requests(photos, notes) {
  const { max_message_mib: mebibytes, max_batch_rows: rows } = server.limits;
  // A tenth is left for the form's own lines.
  const most = 0.9 * mebibytes * 2 ** 20;
  let [part, size] = [[], 0];
  for (const photo of photos) {
    const converted = await asJpegOrPng(photo.file);
    if (converted.size > most) {
      notes.push(`skipped ${photo.path}: it is over the limit of ${whole(mebibytes)} MiB`);
      continue;
    }
    if (part.length === Math.min(MOST_A_REQUEST, rows) || size + converted.size > most) {
      yield part;
      [part, size] = [[], 0];
    }
    // The daemon tells photos from a table by their names.
    part.push({
      ...photo,
      sendable: new File([converted], photo.path.replace(/\.avif$/i, "$&.png")),
    });
    size += converted.size;
  }
  if (part.length) yield part;
}

/** So that the model's first batch has every label. */
function shuffled(items) {
  const keyed = items.map((item) => [Math.random(), item]);
  return keyed.sort(([a], [b]) => a - b).map(([, item]) => item);
}

function thumbnail({ file }) {
  const src = URL.createObjectURL(file);
  const release = () => URL.revokeObjectURL(src);
  return h("img.photo", { src, alt: "", onload: release, onerror: release });
}
