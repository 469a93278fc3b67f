// The daemon's models.

import { daemon, modelApi } from "../api.js";
import { fill, h } from "../dom.js";
import { count } from "../format.js";
import { nameForm } from "../parts/name_form.js";
import { samplesHeld, whyMissing } from "../parts/scorecard.js";
import { empty } from "../parts/states.js";
import { banner, heading, meter } from "../parts/widgets.js";
import { link } from "../route.js";

const MOST_DESCRIBED = 24;

export function models(all, { mayWrite, replica }) {
  const form = mayWrite && nameForm("Model name", "Create model", create);
  if (!all.length) {
    const how = replica
      ? "This replica's writer has published none."
      : [
          "A model begins with its first labelled sample, such as from ",
          h("code", "sedem learn"),
          ".",
        ];
    return empty("models", "No models yet", how, form);
  }
  return [
    heading("Models", `This daemon has ${count(all.length, "model")}.`, form),
    h("div.models", all.map(card)),
  ];
}

function card({ name, samples_held, error }, place) {
  const summary = h("div", error ? banner(error) : h("p.muted", count(samples_held, "sample")));
  function describe(status) {
    const { input, labels, prequential_accuracy: accuracy } = status;
    fill(
      summary,
      h("p.muted", input ? `Takes ${input}` : "Not taught yet"),
      h("p.muted", `${count(samplesHeld(status), "sample")} of ${count(labels.length, "label")}`),
      h("p.accuracy", "Recent accuracy", meter(accuracy)),
      accuracy == null &&
        labels.length > 0 &&
        h("p.muted.small", whyMissing(status, "prequential_accuracy")),
    );
  }
  // The card is of use without them, and the model's own screens say what is wrong.
  if (!error && place < MOST_DESCRIBED)
    modelApi(name)
      .get("")
      .then(describe, () => {});
  return h("a.panel", { href: link(name, "overview") }, h("h2", name), summary);
}

async function create(name) {
  await daemon.post("/models", { name });
  location.hash = link(name, "try");
}
