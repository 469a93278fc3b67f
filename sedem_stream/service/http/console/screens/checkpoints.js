// Saved states of the model, to make, return to or delete.

import { h } from "../dom.js";
import { bytes, count, moment } from "../format.js";
import { confirmed } from "../parts/dialog.js";
import { icon } from "../parts/icons.js";
import { nameForm } from "../parts/name_form.js";
import { attempt, notify } from "../parts/notices.js";
import { empty, load } from "../parts/states.js";
import { button, heading } from "../parts/widgets.js";

export async function checkpoints({ api, mayWrite }) {
  const view = h("div", await list());

  async function list() {
    const all = (await api.get("/checkpoints")).checkpoints;
    if (!all.length)
      return empty(
        "checkpoints",
        "No checkpoints yet",
        "Make one before a large change, so that you can take it back.",
      );
    return h("ul.panel.checkpoints", all.reverse().map(row));
  }

  function row(checkpoint) {
    const { name, created_at, samples_seen, size_bytes } = checkpoint;
    return h(
      "li",
      h(
        "div",
        h("h2", name),
        h(
          "p.muted.small",
          [moment(created_at), count(samples_seen, "sample"), bytes(size_bytes)].join(" · "),
        ),
      ),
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
    await api.post("/checkpoints", { name });
    await load(view, list);
    notify(`Saved ${name}`);
  }

  async function rollBack({ name, samples_seen: then }) {
    const { samples_seen: now } = await api.get("");
    const consequence = `The model has ${count(now, "sample")} now, and had ${count(then, "sample")} then. All that it has learned since, corrections included, will be taken back. Deleted samples stay deleted.`;
    if (!(await confirmed(`Roll back to ${name}?`, consequence, "Roll back"))) return;
    try {
      await api.post("/rollback", { name });
    } catch (error) {
      // The checkpoint holds deleted samples, and the history cannot leave them out.
      if (error.code !== "FAILED_PRECONDITION" || !error.message.includes("force the rollback"))
        throw error;
      const risk = `${name} holds samples that have been erased since. Rolling back brings them back.`;
      if (!(await confirmed("Bring back deleted samples?", risk, "Roll back anyway"))) return;
      await api.post("/rollback", { name, force: true });
    }
    notify(`Rolled back to ${name}`);
  }

  async function remove({ name }) {
    if (
      !(await confirmed(
        `Delete ${name}?`,
        "The model stays as it is, but can no longer return to this state.",
        "Delete",
      ))
    )
      return;
    await api.delete(`/checkpoints/${name}`);
    await load(view, list);
    notify(`Deleted ${name}`);
  }

  const form = mayWrite && nameForm("Checkpoint name", "Make checkpoint", create);
  return [
    heading("Checkpoints", "Saved states that the model can return to, newest first.", form),
    view,
  ];
}
