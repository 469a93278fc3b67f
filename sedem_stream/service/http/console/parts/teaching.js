// Teaching one input. If the model has learned it before, that corrects it, and makes no copy.

import { count } from "../format.js";
import { targets } from "../model.js";
import { chips, isSame } from "./chips.js";
import { caveatsOf, undoOf } from "./edits.js";
import { announce } from "./undo.js";

const SEARCHED_CHARACTERS = 200;
const MAX_FOUND = 200;

/**
 * Teach one input its label, or relabel the learned samples that are this very input.
 *
 * `seen` has the `input`, the `asOf` of the screen, and perhaps its `prediction` or the learned
 * `sample` that it came from. `onUndone` is called after an undo.
 */
export async function teach(model, seen, label, onUndone) {
  const { input, asOf } = seen;
  const id = idOf(input);
  const copies = model.status.history ? await copiesOf(model, seen, id) : [];
  const receipt = copies.length
    ? await model.write("/relabel", {
        ...targets(copies),
        as_of: asOf,
        labels: copies.map(() => label),
      })
    : await model.write("/learn", { inputs: [input], labels: [label], ids: [id], as_of: asOf });
  const wrong = copies.filter((copy) => !isSame(copy.label, label));
  function describe() {
    if (!copies.length) return ["Taught as ", chips(label)];
    if (!wrong.length) return ["Confirmed as ", chips(label), ", which it had learned already"];
    if (wrong.length > 1)
      return [`Corrected ${count(wrong.length, "learned sample")} to `, chips(label)];
    return ["Corrected from ", chips(wrong[0].label), " to ", chips(label)];
  }
  announce(describe, undoOf(model, receipt, onUndone), caveatsOf(receipt));
}

/** Find the learned samples that are this very input. */
async function copiesOf(model, { input, prediction, sample }, ownId) {
  // A text's copies are found by a search below, so its nearest examples are not needed.
  const nearest = prediction?.taught && typeof input !== "string" ? prediction.similar : [];
  const ids = nearest.filter(({ similarity }) => similarity === 1).map(({ id }) => id);
  const lookups = [
    sample && model.list("/samples", { numbers: sample.number }).then(([now]) => now ?? sample),
    model.list("/samples", { ids: [...new Set([ownId, ...ids.filter(Boolean)])] }),
    typeof input === "string" && sameTexts(model, input),
  ];
  const found = (await Promise.all(lookups.filter(Boolean))).flat();
  return [...new Map(found.map((each) => [each.number, each])).values()];
}

/** Search the whole history for a text. The nearest examples cover only the model's memory. */
async function sameTexts(model, text) {
  const contains = [...text].slice(0, SEARCHED_CHARACTERS).join("");
  const found = await model.list("/samples", { contains, limit: MAX_FOUND, inputs: true });
  return found.filter(({ input }) => input.trim() === text.trim());
}

/** Derive an id from an input, the same in any tab. It is 64-bit FNV-1a, in two halves. */
function idOf(input) {
  const text = JSON.stringify(input);
  let high = 0xcbf29ce4;
  let low = 0x84222325;
  for (let index = 0; index < text.length; index++) {
    low = (low ^ text.charCodeAt(index)) >>> 0;
    const product = low * 0x1b3;
    high = (Math.imul(high, 0x1b3) + (low << 8) + Math.floor(product / 2 ** 32)) >>> 0;
    low = product >>> 0;
  }
  return `console-${high.toString(36)}-${low.toString(36)}`;
}
