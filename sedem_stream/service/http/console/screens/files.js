// A file of the person's own: to learn from, to label in Review, or to get predictions for.

import { fill, h } from "../dom.js";
import { bytes, count, whole } from "../format.js";
import { dropZone } from "../parts/drop_zone.js";
import { icon } from "../parts/icons.js";
import { addLabelNames, takesLabelNames } from "../parts/label_names.js";
import { attempt, notify, working } from "../parts/notices.js";
import { isPhoto, photoUpload } from "../parts/photo_upload.js";
import { confusions, headlines } from "../parts/scorecard.js";
import { inConsoleWords, tableUpload } from "../parts/table_upload.js";
import { announce } from "../parts/undo.js";
import { banner, button, heading, meter, panel, segments } from "../parts/widgets.js";
import { link } from "../route.js";

const PURPOSES = {
  learn: { name: "Learn from it", verb: "Learn", during: "Learning" },
  review: { name: "Label it", verb: "Send to Review", during: "Sending to Review" },
  predict: { name: "Get predictions", verb: "Predict", during: "Predicting" },
};
const MAX_CONFUSIONS = 5;

let handedOver;
/** By model, the screen of a job that is running, so that a person can leave it and come back. */
const running = new Map();

/** Have the next visit begin with these files. */
export function handOver(chosen) {
  handedOver = chosen;
}

export async function files({ model, mayWrite, query }) {
  if (running.has(model.name)) return running.get(model.name);
  const view = h("div.stack");
  const uses = mayWrite
    ? "Learn from a file, label one that has no labels, or get predictions for one."
    : "Get predictions for a file.";
  const screen = [heading("Files", uses), view];

  function showDropZone() {
    const text =
      "A CSV file, an Excel workbook, or photos, in a folder for each label if they have labels.";
    fill(view, dropZone("Drop a file here", text, open));
  }

  async function open(chosen) {
    const photos = chosen.filter(isPhoto);
    if (!photos.length && chosen.length > 1)
      throw new Error("Choose one table at a time, or else photos.");
    await model.refresh();
    const upload = photos.length
      ? photoUpload(model, photos, chosen.length)
      : await tableUpload(model, chosen[0].file);
    const asked = query.get("purpose") in PURPOSES ? query.get("purpose") : null;
    const usual = !model.labels.length || (await upload.hasLabels()) ? "learn" : "predict";
    showPreview(upload, mayWrite ? (asked ?? usual) : "predict");
  }

  /** Show how the file will be read, and let the person change that. */
  function showPreview(upload, purpose, problem) {
    const go = button(
      PURPOSES[purpose].verb,
      () => attempt(() => run(upload, purpose)),
      ".primary",
      { disabled: true },
    );
    const needsLabels = purpose !== "learn" && !model.labels.length;
    const choice = ([key, { name }]) => [name, () => showPreview(upload, key), key === purpose];
    fill(
      view,
      h(
        "section.panel.chosen-file",
        h("div", h("h2", h("bdi", upload.name)), h("p.muted.small", bytes(upload.size))),
        mayWrite && segments(...Object.entries(PURPOSES).map(choice)),
        h("div.row", button("Cancel", showDropZone, ".quiet"), go),
      ),
      problem && h("div", { role: "alert" }, banner(problem)),
      needsLabels
        ? labelsFirst(upload, purpose)
        : upload.settings(purpose, (isReady) => (go.disabled = !isReady)),
    );
  }

  function labelsFirst(upload, purpose) {
    const mayName = mayWrite && takesLabelNames(model.status) && !upload.isPhotos;
    const name = () => addLabelNames(model, () => showPreview(upload, purpose));
    return panel(
      "The model needs its labels first",
      mayName && [
        h(
          "p",
          "If the file holds texts, the labels' names are enough to start. The model then guesses at each text, and learns from what you correct.",
        ),
        h("div", button("Name the labels", name, ".primary")),
      ],
      h(
        "p.muted",
        "For photos, or rows of numbers, it needs a sample of each label. Learn from a file that has a few labelled.",
      ),
    );
  }

  async function run(upload, purpose) {
    const stopping = new AbortController();
    const bar = h("div", meter(0));
    const progressText = h("p.muted", "Sending and checking the file…");
    const stop = button("Stop", () => {
      stopping.abort();
      stop.disabled = true;
    });
    function onProgress(done, total) {
      fill(bar, meter(done / total));
      fill(progressText, `${whole(done)} of ${whole(total)}`);
    }
    fill(
      view,
      h(
        "section.panel.progress",
        { role: "status" },
        h("h2", `${PURPOSES[purpose].during}: `, h("bdi", upload.name)),
        bar,
        h("div.row", progressText, stop),
      ),
    );
    running.set(model.name, screen);
    try {
      const outcome = await upload.send(purpose, { signal: stopping.signal, onProgress });
      await model.refresh();
      if (purpose === "learn") showLearned(upload, outcome);
      else if (purpose === "review") showSentToReview(upload, outcome);
      else showPredicted(upload, outcome);
    } catch (error) {
      const isUndone = purpose === "learn" && model.status.history !== null;
      const cause = stopping.signal.aborted ? "Stopped." : inConsoleWords(error.message);
      // Without a history, or if the daemon has gone, part of the file may stay.
      const isPartial = error.isConnectionFault || /samples are learned/.test(cause);
      const fate = isUndone && !isPartial ? " Nothing of the file is kept." : "";
      await model.refreshSoon();
      showPreview(upload, purpose, cause + fate);
      if (!view.isConnected || error.isConnectionFault) throw error;
    } finally {
      running.delete(model.name);
    }
  }

  function showOutcome(title, facts, notes, actions, ...more) {
    const another = button("Another file", showDropZone);
    fill(
      view,
      h(
        "section.panel.outcome",
        h("h2", icon("check"), title),
        facts && h("p.muted", facts),
        notes.length > 0 &&
          h(
            "ul.notes",
            notes.map((note) => h("li", inConsoleWords(note))),
          ),
        h("div.row", actions, another),
      ),
      more,
    );
  }
  const go = (screenName, name, fields, classes = "") =>
    h(`a.button${classes}`, { href: link(model.name, screenName, fields) }, name);

  function showLearned(upload, { learned: total, replaced, skipped, erased, writes, notes }) {
    const title = total ? `Learned ${count(total, "sample")}` : "Nothing in it is new";
    const facts = [
      replaced && `${whole(replaced)} of them replaced earlier samples.`,
      skipped && `${whole(skipped)} had been learned already.`,
      erased && `${whole(erased)} had been deleted from the model, and stay out.`,
    ];
    const next = [
      go("samples", "Check the suspect labels", { suspects: 1 }, ".primary"),
      go("try", "Try it"),
    ];
    const mistakes = panel("Most often confused", confusions(model, MAX_CONFUSIONS));
    showOutcome(
      title,
      facts.filter(Boolean).join(" "),
      notes,
      next,
      headlines(model.status),
      mistakes,
    );
    async function undo() {
      await working("Taking it back…", () => model.undo(writes, { wait: true }));
      showPreview(upload, "learn");
    }
    // On another screen, Undo belongs to what is done there. History can still take the file back.
    announce(() => `${title}: ${upload.name}`, view.isConnected && writes.length > 0 && undo);
  }

  function showSentToReview(upload, { total, notes }) {
    const title = `${count(total, "input")} now ${total === 1 ? "waits" : "wait"} for review`;
    const facts =
      "Those that the model would learn most from come first, so you will not need to label them all.";
    showOutcome(title, facts, notes, go("review", "Start reviewing", {}, ".primary"));
    if (!view.isConnected) notify(title);
  }

  function showPredicted(upload, { total, csv, notes }) {
    // Without its byte order mark, Excel would not take the file for UTF-8.
    const file = new Blob(["\ufeff", ...csv], { type: "text/csv" });
    const name = `${upload.name.replace(/\.\w+$/, "")}-predictions.csv`;
    function download() {
      const href = URL.createObjectURL(file);
      h("a", { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href));
    }
    const title = `Predicted ${count(total, upload.isPhotos ? "photo" : "row")}`;
    const facts =
      "The download gives each one its prediction and confidence. Nothing was learned or kept.";
    const downloadButton = button([icon("download"), "Download CSV"], download, ".primary");
    showOutcome(title, facts, notes, downloadButton);
    if (!view.isConnected) notify(title, { actions: [["Download CSV", download]] });
  }

  showDropZone();
  const chosen = handedOver;
  handedOver = undefined;
  if (chosen) await attempt(() => open(chosen));
  return screen;
}

addEventListener("beforeunload", (event) => running.size > 0 && event.preventDefault());
