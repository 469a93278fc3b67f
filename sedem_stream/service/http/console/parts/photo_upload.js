// Photos on their way to the daemon, a request's worth at a time, each labelled by its folder.

import { server } from "../connection.js";
import { h } from "../dom.js";
import { alphabetical, count, whole } from "../format.js";
import { asJpegOrPng } from "./photos.js";
import { table } from "./widgets.js";

const PHOTO_SUFFIX = /\.(jpe?g|jfif|png|webp|bmp|gif|avif|tiff?|hei[cf])$/i;
const MAX_PHOTOS_PER_REQUEST = 256;
const THUMBNAILS_PER_FOLDER = 4;
// Only a few folders get thumbnails, since a browser decodes each photo whole.
const MAX_FOLDERS_WITH_THUMBNAILS = 12;

export const isPhoto = ({ file }) => PHOTO_SUFFIX.test(file.name);

/** Prepare to upload `photos`, which were among `chosenCount` files. See `tableUpload`. */
export function photoUpload(model, photos, chosenCount) {
  const paths = photos.map(({ path }) => path.split("/"));
  const shareOneFolder = paths.every((path) => path.length > 1 && path[0] === paths[0][0]);
  // A folder of folders is the collection. A folder of photos is a label.
  const depth = shareOneFolder && paths.some((path) => path.length > 2) ? 1 : 0;
  function folderOf({ path }) {
    const parts = path.split("/");
    return parts.length > depth + 1 ? parts[depth].normalize() : "";
  }
  const folders = Map.groupBy(photos, folderOf);
  const labels = new Map([...folders.keys()].map((folder) => [folder, folder]));
  const labelOf = (photo) => labels.get(folderOf(photo)).trim();
  const name = shareOneFolder ? paths[0][0] : count(photos.length, "photo");

  function settings(purpose, onReady) {
    const learns = purpose === "learn";
    const check = () => onReady(!learns || photos.some(labelOf));
    function row(folder, index) {
      const label = h("input", {
        "aria-label": `Label for ${folder || "the loose photos"}`,
        placeholder: "Leave out",
        value: labels.get(folder),
        oninput() {
          labels.set(folder, label.value);
          check();
        },
      });
      const held = folders.get(folder);
      const thumbnailCount = index < MAX_FOLDERS_WITH_THUMBNAILS ? THUMBNAILS_PER_FOLDER : 0;
      const pictures = held.slice(0, thumbnailCount).map(thumbnail);
      const title = [
        h("bdi.name", folder || "Loose photos"),
        h("p.muted.small", count(held.length, "photo")),
      ];
      return [title, ...(learns ? [label] : []), h("span.thumbnails", pictures)];
    }
    check();
    const headers = ["Folder", ...(learns ? ["Label"] : []), "Examples"];
    const others = chosenCount - photos.length;
    return h(
      "section.panel.columns-read",
      h("h2", count(photos.length, "photo")),
      learns &&
        h("p.muted", "Each folder's photos get its label. Those with no label are left out."),
      table(headers, [...folders.keys()].sort(alphabetical).map(row)),
      others > 0 && h("p.muted", `Left out ${count(others, "other file")}.`),
    );
  }

  /** Send the photos. As with a table, what was learned is taken back if the rest is not. */
  async function send(purpose, { signal, onProgress }) {
    const learns = purpose === "learn";
    const wanted = learns ? shuffled(photos.filter(labelOf)) : photos;
    const totals = {
      total: 0,
      learned: 0,
      replaced: 0,
      skipped: 0,
      erased: 0,
      writes: [],
      notes: [],
      csv: [],
    };
    let sentCount = 0;
    try {
      for await (const part of requests(wanted, totals.notes)) {
        const form = learns
          ? { labels: part.map(labelOf), source: name }
          : { keep: purpose === "review" || null };
        function onLine(step) {
          if (step.csv) {
            // Each request's predictions begin with the header, which the file needs only once.
            const isFirst = totals.csv.length === 0;
            totals.csv.push(isFirst ? step.csv : step.csv.replace(/^file,prediction,.*\n/, ""));
          }
          onProgress(sentCount + step.done, wanted.length);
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
          totals[key] += last.result?.[key] ?? 0;
        totals.writes.push(...(last.result?.writes ?? []));
        totals.notes.push(...last.notes);
        totals.total += last.done;
        sentCount += part.length;
        signal.throwIfAborted();
      }
      if (!sentCount) throw new Error(totals.notes[0]);
    } catch (error) {
      if (totals.writes.length && !error.isConnectionFault) await model.undo(totals.writes);
      throw error;
    }
    return totals;
  }

  const size = photos.reduce((total, { file }) => total + file.size, 0);
  return { name, size, isPhotos: true, hasLabels: () => folders.size > 1, settings, send };
}

/** Yield the photos in parts that fit a request, each photo with its `sendable` file. */
async function* requests(photos, notes) {
  const { max_message_mib: mebibytes, max_batch_rows: rows } = server.limits;
  // A tenth is left for the form's own lines.
  const maxBytes = 0.9 * mebibytes * 2 ** 20;
  const maxPhotos = Math.min(MAX_PHOTOS_PER_REQUEST, rows);
  let part = [];
  let size = 0;
  for (const photo of photos) {
    const converted = await asJpegOrPng(photo.file);
    if (converted.size > maxBytes) {
      notes.push(`skipped ${photo.path}: it is over the limit of ${whole(mebibytes)} MiB`);
      continue;
    }
    if (part.length === maxPhotos || size + converted.size > maxBytes) {
      yield part;
      part = [];
      size = 0;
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

/** Shuffle the photos, so that the model's first batch is likely to have every label. */
function shuffled(items) {
  const keyed = items.map((item) => [Math.random(), item]);
  return keyed.sort(([a], [b]) => a - b).map(([, item]) => item);
}

function thumbnail({ file }) {
  const src = URL.createObjectURL(file);
  const release = () => URL.revokeObjectURL(src);
  return h("img.photo", { src, alt: "", onload: release, onerror: release });
}
