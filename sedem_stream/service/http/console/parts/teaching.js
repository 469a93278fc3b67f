// Teaching one input. If the model has learned it before, that corrects it, and makes no copy.

import { count } from "../format.js";
import { targets } from "../model.js";
import { chips, isSame } from "./chips.js";
import { leftovers, undoOf } from "./edits.js";
import { done } from "./undo.js";

const SEARCHED_LETTERS = 200;
const MOST_FOUND = 200;

/**
 * `seen` has the `input`, the `asOf` of the screen, and perhaps its `prediction` or the learned
 * `sample` that it is. `then` is called after an undo.
 */
export async function teach(model, seen, label, then) {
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
  done(describe, undoOf(model, receipt, then), leftovers(receipt));
}

/** The learned samples that are this very input. */
async function copiesOf(model, { input, prediction, sample }, ownId) {
  // Of a text, the search finds exactly the copies.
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

/** The nearest examples are only those in the model's memory. A search reaches the whole history. */
async function sameTexts(model, text) {
  const contains = [...text].slice(0, SEARCHED_LETTERS).join("");
  const found = await model.list("/samples", { contains, limit: MOST_FOUND, inputs: true });
  return found.filter(({ input }) => input.trim() === text.trim());
}

/** The same for the same input, in any tab. It is 64-bit FNV-1a, in two halves of 32 bits. */
function idOf(input) {
  const text = JSON.stringify(input);
  let [high, low] = [0xcbf29ce4, 0x84222325];
  for (let place = 0; place < text.length; place++) {
    low = (low ^ text.charCodeAt(place)) >>> 0;
    const product = low * 0x1b3;
    high = (Math.imul(high, 0x1b3) + (low << 8) + Math.floor(product / 2 ** 32)) >>> 0;
    low = product >>> 0;
  }
  return `console-${high.toString(36)}-${low.toString(36)}`;
}
