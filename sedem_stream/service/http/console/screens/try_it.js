// One input, the model's answer with its reasons, and a click to teach the right one.

import { server } from "../connection.js";
import { h } from "../dom.js";
import { percent } from "../format.js";
import { chip, chips } from "../parts/chips.js";
import { askForLabel } from "../parts/edits.js";
import { inputForm } from "../parts/input_form.js";
import { attempt } from "../parts/notices.js";
import { preview } from "../parts/preview.js";
import { emptyState, load } from "../parts/states.js";
import { samplesBy } from "../parts/stored_samples.js";
import { teach } from "../parts/teaching.js";
import { enqueue } from "../parts/undo.js";
import { banner, button, heading, meter, panel, segments } from "../parts/widgets.js";
import { link } from "../route.js";

const TYPING_PAUSE_MS = 250;
const TOP_K = 5;
const RECENT_SAMPLES_TO_PICK_FROM = 100;
const NEAREST_CELLS = 6;

export function tryIt({ model, query, mayWrite }) {
  const { status } = model;
  const isNew = !Object.keys(status.inputs).length;
  const firstKind = query.get("kind") === "photo" ? "photo" : "text";
  const kinds = isNew ? { input: firstKind } : status.inputs;
  const takesRows = status.columns.length > 0;
  const seesInputs = mayWrite && status.history !== null;
  const form = inputForm(kinds, takesRows, server.limits);
  const result = h("div.columns", placeholder());
  const kindChoice = isNew && firstKindChoice(model, kinds.input);
  // This is the learned sample that was put into the form, which may have rounded its numbers.
  let borrowed;
  let pause;
  const answerAgain = () => load(result, answer);

  async function answer() {
    const input = form.read();
    if (input === null) return placeholder();
    await model.refresh();
    const seen = { input, asOf: model.latestWrite };
    if (JSON.stringify(input) === borrowed?.key) seen.sample = borrowed.sample;
    const teachLabel = (label) =>
      attempt(async () => {
        try {
          await enqueue(() => teach(model, seen, label, answerAgain));
        } catch (error) {
          if (error.isStale) {
            borrowed = undefined;
            answerAgain();
          }
          throw error;
        }
        if (kindChoice) kindChoice.remove();
        await answerAgain();
      });
    async function choose() {
      const label = await askForLabel(model, "input", [seen.prediction?.label]);
      if (label !== undefined) await teachLabel(label);
    }
    if (!model.labels.length) {
      const first = mayWrite && button("Teach a label", choose, ".primary");
      return h(
        "div.panel",
        emptyState("labels", "The model has no labels yet", "Teach it one for this input.", first),
      );
    }

    const asked = {
      inputs: [input],
      top_k: TOP_K,
      similar: TOP_K,
      reasons: takesRows ? TOP_K : 0,
    };
    const [prediction] = (await model.api.post("/predict", asked)).predictions;
    seen.prediction = prediction;
    const isMulti = model.status.multi_label;
    const candidate = ({ label, probability }) =>
      h(
        "li",
        chip(label),
        meter(probability),
        mayWrite &&
          !isMulti &&
          button("Teach", () => teachLabel(label), ".small", { "aria-label": `Teach ${label}` }),
      );
    const { top, similar, reasons: weights } = prediction;
    const other =
      mayWrite && button(isMulti ? "Teach its labels…" : "Teach another label…", choose);
    return [
      h(
        "div.stack",
        panel("Answer", answerSummary(prediction), h("ul.bars", top.map(candidate)), other),
        weights.length > 0 && panel("Columns that weighed most", reasons(weights)),
      ),
      similar.length > 0 && panel("Nearest examples", await nearest(similar)),
    ];
  }

  async function nearest(similar) {
    const ids = seesInputs ? [...new Set(similar.map(({ id }) => id).filter(Boolean))] : [];
    const stored = await samplesBy(model, "id", ids);
    const arePhotos = [...stored.values()].some(({ input }) => input.$photo != null);
    const example = ({ id, label, similarity }) =>
      h(
        "li",
        stored.has(id) && h("div.input", preview(stored.get(id).input, NEAREST_CELLS)),
        h(
          "div.row",
          h(
            "span.suggestion",
            chips(label),
            h("span.muted", { title: "Similarity" }, similarity.toFixed(2)),
          ),
          stored.has(id) &&
            h(
              "a",
              { href: link(model.name, "samples", { id }), "aria-label": `Open ${id}` },
              "Open",
            ),
        ),
      );
    return h(arePhotos ? "ul.nearest.tiles" : "ul.nearest", similar.map(example));
  }

  async function fillInExample() {
    const listed = await model.list("/samples", { limit: RECENT_SAMPLES_TO_PICK_FROM });
    if (!listed.length) throw new Error("The history holds no sample yet.");
    const { number } = listed[Math.floor(Math.random() * listed.length)];
    const sample = (await samplesBy(model, "number", [number])).get(number);
    form.write(sample.input);
    borrowed = { sample, key: JSON.stringify(form.read()) };
    return answer();
  }

  function oninput() {
    clearTimeout(pause);
    // The answer on show is an earlier input's, and teaching it now would teach that one.
    for (const each of result.querySelectorAll("button")) each.disabled = true;
    const paused = new Promise((resolve) => (pause = setTimeout(resolve, TYPING_PAUSE_MS)));
    load(result, () => paused.then(answer));
  }

  const example =
    seesInputs &&
    model.labels.length > 0 &&
    button("Use a learned sample", () => load(result, fillInExample), ".small");
  const question = h(
    "section.panel.question",
    { oninput },
    h("div.heading", h("h2", "Input"), kindChoice, example),
    form.element,
  );
  question.querySelector("input, textarea").dataset.first = "";
  const purpose = mayWrite
    ? "See what the model answers, and teach it when it is wrong."
    : "See what the model answers.";
  return [heading("Try it", purpose), question, result];
}

/** Offer a choice of text or photo, since a new model takes whatever it is first taught. */
function firstKindChoice({ name }, chosen) {
  const choice = ([kind, title]) => [title, link(name, "try", { kind }), kind === chosen];
  return segments(...Object.entries({ text: "Text", photo: "Photo" }).map(choice));
}

function placeholder() {
  return h(
    "div.panel",
    emptyState("try", "The answer appears here", "Nothing is learned or kept until you teach it."),
  );
}

function answerSummary({ label, confidence, unknown, taught }) {
  return [
    h(
      "p.verdict",
      { role: "status" },
      chips(label),
      h("span.muted", `${percent(confidence)} confident`),
    ),
    taught && h("p.muted.small", "The model has learned this very input."),
    unknown && banner("This input is unlike what the model knows. It may need a new label."),
  ];
}

function reasons(all) {
  const largest = Math.max(...all.map(({ weight }) => Math.abs(weight))) || 1;
  const reason = ({ column, weight, value }) =>
    h(
      "li",
      h("span", h("bdi", column), value !== "" && h("bdi.cell.muted", { title: value }, value)),
      h(weight < 0 ? "span.track.against" : "span.track", {
        "--share": Math.abs(weight) / largest,
      }),
      h("span.muted.end", weight < 0 ? "against" : "for"),
    );
  return h("ul.bars.reasons", all.map(reason));
}
