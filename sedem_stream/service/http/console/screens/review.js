// The inputs that wait for a label, those most worth one first.

import { fill, h } from "../dom.js";
import { targets } from "../model.js";
import { cards, loadCards, PAGE_SIZE } from "../parts/cards.js";
import { chip } from "../parts/chips.js";
import { digitKeys } from "../parts/digit_keys.js";
import { askForLabel, erasure, labelled, caveatsOf, suggestion, undoOf } from "../parts/edits.js";
import { emptyState } from "../parts/states.js";
import { WITH_INPUTS } from "../parts/stored_samples.js";
import { announce } from "../parts/undo.js";
import { button, heading } from "../parts/widgets.js";
import { link } from "../route.js";

const MAX_LISTED = 1000;
const DISCARD_WARNING = "A discarded input is erased without being learned. This cannot be undone.";

export async function review({ model }) {
  const queue = h("div.stack");
  const skipped = new Set();
  let cardList;
  let digits = [];
  const loadNextPage = () => loadCards(queue, page);
  const waitingUnder = (samples, query) =>
    model.list("/review", { ids: samples.map(({ id }) => id), limit: samples.length, ...query });

  async function teach(samples, labels) {
    const receipt = await model.write("/feedback", { ...targets(samples), labels });
    model.refreshSoon().then(showDigits);
    const putBack = () =>
      loadCards(queue, async () => {
        const back = await waitingUnder(samples, WITH_INPUTS);
        const others = cardList?.samples().filter(({ id }) => !back.some((each) => each.id === id));
        return showCards([...back, ...(others ?? [])]);
      });
    const describe = () => labelled("Labelled", "input", labels);
    announce(describe, undoOf(model, receipt, putBack), caveatsOf(receipt));
    return samples;
  }

  function teachAll(samples, label) {
    const labels = samples.map(() => label);
    return teach(samples, labels);
  }

  /** Return a digit's action. It teaches its label, or in a multi-label model toggles it. */
  function digitAction([digit, label]) {
    const action = { name: chip(label), keys: [digit] };
    if (!model.status.multi_label) return { ...action, run: (samples) => teachAll(samples, label) };
    function edit(sample) {
      const others = sample.suggested.filter((each) => each !== label);
      sample.suggested = others.length < sample.suggested.length ? others : [...others, label];
      sample.confidence = null;
    }
    return { ...action, edit };
  }

  function showDigits() {
    digits = digitKeys(model);
    cardList?.showHints();
  }

  const guesses = (samples) => samples.map(({ suggested }) => suggested);
  const actions = () => [
    {
      name: "Accept",
      icon: "check",
      keys: ["Enter"],
      run: (samples) => teach(samples, guesses(samples)),
    },
    {
      name: "Label",
      icon: "labels",
      keys: ["L"],
      choose: (samples) => askForLabel(model, "input", guesses(samples)),
      run: teachAll,
    },
    erasure(model, "Discard", "input", DISCARD_WARNING, { waiting: true }),
    ...digits.map(digitAction),
  ];

  async function reread(samples) {
    await model.refresh();
    showDigits();
    return waitingUnder(samples);
  }

  function startAgain() {
    skipped.clear();
    return loadNextPage();
  }

  async function page() {
    await model.refresh();
    const limit = Math.min(skipped.size + PAGE_SIZE, MAX_LISTED);
    const listed = await model.list("/review", { limit, ...WITH_INPUTS });
    const unskipped = listed.filter(({ id }) => !skipped.has(id));
    return showCards(unskipped.slice(0, PAGE_SIZE), listed.length > 0);
  }

  function showCards(samples, areAnySkipped = false) {
    cardList = undefined;
    showDigits();
    if (!samples.length) return nothingLeft(model, areAnySkipped, startAgain);
    cardList = cards(samples, { describe: caption, actions, reread, onEmpty: loadNextPage });
    function skip() {
      for (const { id } of cardList.samples()) skipped.add(id);
      loadNextPage();
    }
    return [cardList.parts, h("div.pager", h("span"), button("Skip the rest", skip))];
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

function caption(sample) {
  return [suggestion(sample), sample.unknown && h("span.badge.warning", "unfamiliar")];
}

function nothingLeft({ name }, areAnySkipped, again) {
  if (areAnySkipped) {
    const text = "The inputs that you skipped are still waiting.";
    return emptyState("review", "You have reached the end", text, button("Start again", again));
  }
  const how = [
    "Inputs wait here for a label when you send a file to review, or when a program predicts them with ",
    h("code", "ids"),
    ".",
  ];
  const file = h(
    "a.button.primary",
    { href: link(name, "files", { purpose: "review" }) },
    "Label a file",
  );
  const actions = h("div.row", file, button("Look again", again));
  return emptyState("check", "Nothing to review", how, actions);
}
