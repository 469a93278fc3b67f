// Saved states of the model, to make, return to or delete.

import { keepCurrent } from "../connection.js";
import { h, redraw } from "../dom.js";
import { bytes, count, moment } from "../format.js";
import { confirmed } from "../parts/dialog.js";
import { icon } from "../parts/icons.js";
import { nameForm } from "../parts/name_form.js";
import { attempt, notify, working } from "../parts/notices.js";
import { emptyState } from "../parts/states.js";
import { announce, forgetUndos } from "../parts/undo.js";
import { historyTabs, changeWithCheckpoint } from "../parts/history_changes.js";
import { button, heading } from "../parts/widgets.js";

export async function checkpoints({ model, mayWrite, signal }) {
  const { api } = model;
  const view = h("div");
  let drawn;

  async function refresh() {
    const all = (await api.get("/checkpoints")).checkpoints;
    if (JSON.stringify(all) === drawn) return;
    drawn = JSON.stringify(all);
    const advice = "Make one before a large change, so that you can take it back.";
    redraw(
      view,
      all.length
        ? h("ul.panel.entries", all.reverse().map(row))
        : emptyState("checkpoints", "No checkpoints yet", advice),
    );
  }

  function row(checkpoint) {
    const { name, created_at, samples_seen, size_bytes } = checkpoint;
    const facts = [moment(created_at), count(samples_seen, "sample"), bytes(size_bytes)];
    return h(
      "li",
      h("div", h("h2", name), h("p.muted.small", facts.join(" · "))),
      mayWrite && [
        button("Roll back", () => attempt(() => rollBack(checkpoint)), ".small", {
          "aria-label": `Roll back to ${name}`,
        }),
        button(icon("trash"), () => attempt(() => remove(checkpoint)), ".small.quiet", {
          "aria-label": `Delete ${name}`,
          title: "Delete",
        }),
      ],
    );
  }

  async function create(name) {
    await working(`Saving ${name}…`, () => api.post("/checkpoints", { name }));
    await refresh();
    announce(
      () => `Saved ${name}`,
      () => api.delete(`/checkpoints/${name}`).then(refresh),
    );
  }

  async function rollBack({ name, samples_seen: samplesThen }) {
    const { samples_seen: samplesNow, history } = await model.refresh();
    const consequence = [
      `The model has ${count(samplesNow, "sample")} now, and had ${count(samplesThen, "sample")} then. `,
      "All that anyone has taught it since, corrections included, will be taken back. Deleted samples stay deleted.",
      history?.sealed_samples > 0 &&
        " If the checkpoint is older than the history, its samples can no longer be listed or edited afterwards.",
    ];
    const words = {
      question: `Roll back to ${name}?`,
      consequence,
      verb: "Roll back",
      during: `Rolling back to ${name}. This can take as long as learning did…`,
      after: `Rolled back to ${name}`,
    };
    await changeWithCheckpoint(
      model,
      words,
      () => api.post("/rollback", { name }).catch((error) => offerToForce(name, error)),
      refresh,
    );
  }

  /** Offer to force a rollback that was refused because it would bring back deleted samples. */
  async function offerToForce(name, error) {
    if (error.code !== "FAILED_PRECONDITION" || !error.message.includes("force the rollback"))
      throw error;
    const risk = `${name} holds samples that have been erased since, and the history cannot leave them out. The model will be exactly that checkpoint: it answers with those samples again, and none of its samples can be listed, relabelled or deleted.`;
    if (!(await confirmed("Bring back deleted samples?", risk, "Roll back anyway"))) return false;
    await api.post("/rollback", { name, force: true });
  }

  async function remove({ name }) {
    const consequence = "The model stays as it is, but can no longer return to this state.";
    if (!(await confirmed(`Delete ${name}?`, consequence, "Delete"))) return;
    await api.delete(`/checkpoints/${name}`);
    await refresh();
    forgetUndos();
    notify(`Deleted ${name}`);
  }

  await refresh();
  keepCurrent(signal, refresh);
  const form = mayWrite && nameForm("Checkpoint name", "Make checkpoint", create);
  return [
    heading("History", "Saved states that the model can return to, newest first.", form),
    historyTabs(model, "checkpoints"),
    view,
  ];
}
