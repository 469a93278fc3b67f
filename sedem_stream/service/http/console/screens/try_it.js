// One input, the model's answer with its grounds, and a click to teach the right one.

import { h } from "../dom.js";
import { percent } from "../format.js";
import { idsOf, labelChooser, labelsOf, warnOfLeftovers } from "../parts/edits.js";
import { inputForm } from "../parts/input_form.js";
import { attempt, notify } from "../parts/notices.js";
import { preview } from "../parts/preview.js";
import { empty, load } from "../parts/states.js";
import { inputsOf } from "../parts/stored.js";
import { banner, button, chip, heading, meter, panel } from "../parts/widgets.js";
import { link } from "../route.js";

const PAUSE_MS = 250;
const LISTED = 5;
const EXAMPLES = 100;
const NEAREST_CELLS = 6;

export function tryIt({ model, api, status, query, mayWrite, limits }) {
  const isNew = !Object.keys(status.inputs).length;
  const kinds = isNew ? { input: query.get("kind") === "photo" ? "photo" : "text" } : status.inputs;
  const takesRows = status.columns.length > 0;
  const seesInputs = mayWrite && status.history !== null;
  const form = inputForm(kinds, takesRows, limits);
  const chooseLabel = labelChooser(labelsOf(status), "input");
  const result = h("div.columns", invitation());
  const kindChoice = isNew && firstKinds(model, kinds.input);
  let hasLabels = status.labels.length > 0;
  // One id for each input, so that teaching it a second label corrects the first.
  const ids = new Map();
  // A learned sample that was put into the form. Teaching it corrects it, and makes no copy.
  let borrowed;
  let pause;

  async function answer() {
    const input = form.read();
    if (input === null) return invitation();
    const another = (name, classes) =>
      mayWrite && button(name, async () => teach(input, await chooseLabel([input])), classes);
    if (!hasLabels) {
      return h(
        "div.panel",
        empty(
          "labels",
          "The model has no labels yet",
          "Give this input its first.",
          another("Teach a label", ".primary"),
        ),
      );
    }
    const asked = {
      inputs: [input],
      top_k: LISTED,
      similar: LISTED,
      reasons: takesRows ? LISTED : 0,
    };
    const [prediction] = (await api.post("/predict", asked)).predictions;
    const candidate = ({ label, probability }) =>
      h(
        "li",
        chip(label),
        meter(probability),
        mayWrite &&
          button("Teach", () => teach(input, label), ".small", { "aria-label": `Teach ${label}` }),
      );
    const { top, similar } = prediction;
    return [
      h(
        "div.stack",
        panel(
          "Answer",
          verdict(prediction),
          h("ul.bars", top.map(candidate)),
          another("Teach another label…"),
        ),
        prediction.reasons.length > 0 &&
          panel("Columns that weighed most", reasons(prediction.reasons)),
      ),
      similar.length > 0 && panel("Nearest examples", await nearest(similar)),
    ];
  }

  async function nearest(similar) {
    const inputs = await inputsOf(api, "id", seesInputs ? idsOf(similar).filter(Boolean) : []);
    const arePhotos = [...inputs.values()].some((input) => input.$photo != null);
    const example = ({ id, label, similarity }) =>
      h(
        "li",
        inputs.has(id) && h("div.input", preview(inputs.get(id), NEAREST_CELLS)),
        h(
          "div.suggestion",
          chip(label),
          h("span.muted", { title: "Similarity" }, similarity.toFixed(2)),
        ),
      );
    return h(arePhotos ? "ul.nearest.tiles" : "ul.nearest", similar.map(example));
  }

  async function teach(input, label) {
    if (label === undefined) return;
    const key = JSON.stringify(input);
    await attempt(async () => {
      if (key === borrowed?.key) {
        warnOfLeftovers(await api.post("/relabel", { ...borrowed.target, labels: [label] }));
      } else {
        if (!ids.has(key)) ids.set(key, newId());
        await api.post("/learn", { inputs: [input], labels: [label], ids: [ids.get(key)] });
      }
      hasLabels = true;
      if (kindChoice) kindChoice.remove();
      notify(["Taught as ", chip(label)]);
      await load(result, answer);
    });
  }

  async function fillInExample() {
    const { samples } = await api.get("/samples", { limit: EXAMPLES });
    if (!samples.length) throw new Error("The history holds no sample yet.");
    const { id, number } = samples[Math.floor(Math.random() * samples.length)];
    form.write((await inputsOf(api, "number", [number])).get(number));
    borrowed = { target: { ids: [id], numbers: [number] }, key: JSON.stringify(form.read()) };
    return answer();
  }

  function oninput() {
    clearTimeout(pause);
    // The answer on show is an earlier input's, and teaching it now would teach that one.
    for (const each of result.querySelectorAll("button")) each.disabled = true;
    const paused = new Promise((resolve) => (pause = setTimeout(resolve, PAUSE_MS)));
    load(result, () => paused.then(answer));
  }

  const example =
    seesInputs &&
    hasLabels &&
    button("Use a learned sample", () => load(result, fillInExample), ".small");
  const question = h(
    "section.panel.question",
    { oninput },
    h("div.heading", h("h2", "Input"), kindChoice, example),
    form.element,
  );
  question.querySelector("input, textarea").dataset.first = "";
  return [
    heading(
      "Try it",
      mayWrite
        ? "See what the model answers, and teach it when it is wrong."
        : "See what the model answers.",
    ),
    question,
    result,
  ];
}

/** A new model takes whatever it is first taught. */
function firstKinds(model, chosen) {
  const choice = ([kind, name]) =>
    h("a", { href: link(model, "try", { kind }), "aria-current": kind === chosen && "true" }, name);
  return h("div.segments", Object.entries({ text: "Text", photo: "Photo" }).map(choice));
}

function invitation() {
  return h(
    "div.panel",
    empty("try", "The answer appears here", "Nothing is learned or kept until you teach it."),
  );
}

function verdict({ label, confidence, unknown }) {
  return [
    h(
      "p.verdict",
      { role: "status" },
      chip(label),
      h("span.muted", `${percent(confidence)} confident`),
    ),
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

/** Not `randomUUID`, which a page lacks unless it is on loopback or has TLS. */
function newId() {
  return `console-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`;
}
