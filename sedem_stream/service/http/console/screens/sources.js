// Who and what has written to the model lately, and taking back all that one of them wrote.

import { h, redraw } from "../dom.js";
import { ago, count } from "../format.js";
import { ask } from "../parts/dialog.js";
import { icon } from "../parts/icons.js";
import { nameForm } from "../parts/name_form.js";
import { attempt } from "../parts/notices.js";
import { emptyState } from "../parts/states.js";
import { historyTabs, changeWithCheckpoint } from "../parts/history_changes.js";
import { button, heading } from "../parts/widgets.js";
import { reviewer, sourceName } from "../reviewer.js";
import { link } from "../route.js";

const MAX_LISTED = 100;
const MAX_NAME_LENGTH = 60;

export async function sources({ model, mayWrite, follow }) {
  const view = h("div");
  const reviewerButton = h("div");

  async function listSources() {
    const reply = await model.api.get("/sources", { limit: MAX_LISTED });
    return reply.sources;
  }

  async function refresh() {
    if (!model.status.history) {
      const why = "Without one, only a rollback to a checkpoint takes writes back.";
      return redraw(view, emptyState("history", "This model keeps no history", why));
    }
    const all = await listSources();
    const how =
      "Files and the console's own writes are listed here, and a program's if it names a source.";
    redraw(
      view,
      all.length
        ? h("ul.panel.entries", all.map(row))
        : emptyState("history", "No writes to take back", how),
    );
  }

  function row(source) {
    const { name, writes, latest_at } = source;
    const facts = [extentInWords(source), count(writes, "write"), ago(latest_at)];
    return h(
      "li",
      h(
        "div",
        h("h2", h("bdi", name), name === sourceName() && [" ", h("span.badge.live", "you")]),
        h("p.muted.small", facts.join(" · ")),
      ),
      mayWrite && [
        source.samples > 0 &&
          h(
            "a.button.small.quiet",
            { href: link(model.name, "samples", { source: name }) },
            "Samples",
          ),
        button("Take back", () => attempt(() => takeBack(name)), ".small", {
          "aria-label": `Take back ${name}`,
        }),
      ],
    );
  }

  async function takeBack(name) {
    // The question must have fresh counts, since the source may still be writing.
    const all = await listSources();
    const source = all.find((each) => each.name === name);
    if (!source) throw new Error(`Somebody else has taken back ${name} already.`);
    const consequence = [
      `This undoes its ${count(source.writes, "write")}, of ${extentInWords(source)}. Samples that it added go, `,
      "with any later corrections to them. What it replaced or relabelled comes back. Nothing is erased.",
      source.sealed && " Some of its writes have left the history, and will stay.",
    ];
    const words = {
      question: ["Take back ", h("bdi", name), "?"],
      consequence,
      verb: "Take back",
      during: "Taking it back. This can take as long as learning did…",
      after: `Took back ${name}`,
    };
    await changeWithCheckpoint(
      model,
      words,
      () => model.api.post("/undo", { source: name, force: source.sealed }),
      refresh,
    );
  }

  function showReviewer() {
    const rename = () =>
      ask("Your name", (answer) => [
        h("p.muted", "Colleagues see it beside your writes from now on. This browser keeps it."),
        nameForm("Your name", "Save", (name) => {
          reviewer.set(name.slice(0, MAX_NAME_LENGTH));
          answer();
          showReviewer();
          return refresh();
        }),
      ]);
    redraw(
      reviewerButton,
      button(
        [icon("pencil"), h("span", "You write as ", h("bdi", reviewer.get()))],
        rename,
        ".quiet",
      ),
    );
  }

  showReviewer();
  await refresh();
  follow(refresh);
  return [
    heading(
      "History",
      "The files, programs and people that have taught this model, the latest first.",
      mayWrite && reviewerButton,
    ),
    historyTabs(model, "history"),
    view,
  ];
}

function extentInWords({ samples, label_edits }) {
  const parts = [
    samples && count(samples, "sample"),
    label_edits && count(label_edits, "label edit"),
  ];
  return parts.filter(Boolean).join(" and ");
}
