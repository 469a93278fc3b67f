// The inputs that wait for a label, those most worth one first.

import { fill, h } from "../dom.js";
import { alphabetical } from "../format.js";
import { cards, focusCards, loadCards, PAGE } from "../parts/cards.js";
import {
  deletion,
  idsOf,
  labelChooser,
  labelled,
  labelsOf,
  reached,
  suggestion,
  targets,
  warnOfLeftovers,
} from "../parts/edits.js";
import { notify } from "../parts/notices.js";
import { empty } from "../parts/states.js";
import { WITH_INPUTS } from "../parts/stored.js";
import { button, chip, heading } from "../parts/widgets.js";

const LONGEST_LIST = 1000;
const DIGITS = [..."1234567890"];

export async function review({ api, status }) {
  const queue = h("div.stack");
  const skipped = new Set();
  // New labels go last, so that no digit changes its meaning.
  const known = labelsOf(status).sort(alphabetical);
  const chooseLabel = labelChooser(known, "input");
  const next = () => loadCards(queue, page);

  const feedback = (samples, labels) => api.post("/feedback", { ...targets(samples), labels });
  // Not more feedback, which would go to any new input that has come to wait under the id.
  const relabel = (samples, labels) => api.post("/relabel", { ids: idsOf(samples), labels });

  async function teach(samples, labelOf, send = feedback) {
    const labels = samples.map(labelOf);
    const receipt = await send(samples, labels);
    const done = reached(
      samples.map(({ id }, place) => ({ id, label: labels[place] })),
      receipt,
    );
    async function change() {
      const label = await chooseLabel(done);
      focusCards(queue);
      if (label !== undefined) await teach(done, () => label, relabel);
    }
    if (done.length) notify(labelled("Labelled", "input", done), { action: ["Change", change] });
    warnOfLeftovers(receipt);
    return samples;
  }
  const teachAll = (samples, label) => teach(samples, () => label);

  function accept(samples) {
    const answered = samples.filter(({ suggested }) => suggested != null);
    if (!answered.length) throw new Error("The model has no suggestion to accept.");
    return teach(answered, ({ suggested }) => suggested);
  }

  const actions = () => [
    { name: "Accept", icon: "check", keys: ["Enter"], run: accept },
    { name: "Label", icon: "labels", keys: ["L"], choose: chooseLabel, run: teachAll },
    deletion(api, "Discard", "input", "A discarded input leaves the queue, and is not learned.", {
      waiting: true,
    }),
    ...digitKeys(known).map(([key, label]) => ({
      name: chip(label),
      keys: [key],
      run: (samples) => teachAll(samples, label),
    })),
  ];

  async function page() {
    const limit = Math.min(skipped.size + PAGE, LONGEST_LIST);
    const listed = (await api.get("/review", { limit, ...WITH_INPUTS })).samples;
    const samples = listed.filter(({ id }) => !skipped.has(id)).slice(0, PAGE);
    if (!samples.length) return nothingLeft(listed.length > 0, () => (skipped.clear(), next()));
    function skip() {
      for (const card of queue.querySelectorAll(".card")) skipped.add(card.dataset.id);
      next();
    }
    return [
      cards(samples, { describe, actions: actions(), onEmpty: next }),
      h("div.pager", h("span"), button("Skip the rest", skip)),
    ];
  }

  fill(queue, await page());
  return [
    heading(
      "Review",
      "The inputs that the model would learn most from, with its own guess at each.",
    ),
    queue,
  ];
}

/** A few labels each get a digit. Labels that are digits get their own. */
function digitKeys(labels) {
  if (labels.length > DIGITS.length) return [];
  const areDigits = labels.every((label) => DIGITS.includes(String(label)));
  return labels.map((label, place) => [areDigits ? String(label) : DIGITS[place], label]);
}

function describe(sample) {
  return [suggestion(sample), sample.unknown && h("span.badge.warning", "unfamiliar")];
}

function nothingLeft(someSkipped, again) {
  if (someSkipped)
    return empty(
      "review",
      "You have reached the end",
      "The inputs that you skipped are still waiting.",
      button("Start again", again),
    );
  const how = [
    "Inputs wait here for a label when a program predicts them with ",
    h("code", "ids"),
    ".",
  ];
  return empty("check", "Nothing to review", how, button("Look again", again));
}
