// Who and what has written to the model lately, and taking back all that one of them wrote.

import { h, redraw } from "../dom.js";
import { ago, count } from "../format.js";
import { ask } from "../parts/dialog.js";
import { icon } from "../parts/icons.js";
import { nameForm } from "../parts/name_form.js";
import { attempt } from "../parts/notices.js";
import { empty } from "../parts/states.js";
import { historyTabs, sweepingChange } from "../parts/way_back.js";
import { button, heading } from "../parts/widgets.js";
import { reviewer, sourceName } from "../reviewer.js";
import { link } from "../route.js";

const LISTED = 100;
const LONGEST_NAME = 60;

export async function sources({ model, mayWrite, follow }) {
  const [view, me] = [h("div"), h("div")];

  async function refresh() {
    if (!model.status.history) {
      const why = "Without one, only a rollback to a checkpoint takes writes back.";
      return redraw(view, empty("history", "This model keeps no history", why));
    }
    const all = (await model.api.get("/sources", { limit: LISTED })).sources;
    const how =
      "Files and the console's own writes are listed here, and a program's if it names a source.";
    redraw(
      view,
      all.length
        ? h("ul.panel.entries", all.map(row))
        : empty("history", "No writes to take back", how),
    );
  }

  function row(source) {
    const { name, writes, latest_at } = source;
    const facts = [reach(source), count(writes, "write"), ago(latest_at)];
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
    // The question must have today's counts, since the source may still be writing.
    const source = (await model.api.get("/sources", { limit: LISTED })).sources.find(
      (each) => each.name === name,
    );
    if (!source) throw new Error(`Somebody else has taken back ${name} already.`);
    const consequence = [
      `This undoes its ${count(source.writes, "write")}, of ${reach(source)}. Samples that it added go, `,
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
    await sweepingChange(
      model,
      words,
      () => model.api.post("/undo", { source: name, force: source.sealed }),
      refresh,
    );
  }

  function showMe() {
    const rename = () =>
      ask("Your name", (answer) => [
        h("p.muted", "Colleagues see it beside your writes from now on. This browser keeps it."),
        nameForm("Your name", "Save", (name) => {
          reviewer.set(name.slice(0, LONGEST_NAME));
          answer();
          showMe();
          return refresh();
        }),
      ]);
    redraw(
      me,
      button(
        [icon("pencil"), h("span", "You write as ", h("bdi", reviewer.get()))],
        rename,
        ".quiet",
      ),
    );
  }

  showMe();
  await refresh();
  follow(refresh);
  return [
    heading(
      "History",
      "The files, programs and people that have taught this model, the latest first.",
      mayWrite && me,
    ),
    historyTabs(model, "history"),
    view,
  ];
}

function reach({ samples, label_edits }) {
  const parts = [
    samples && count(samples, "sample"),
    label_edits && count(label_edits, "label edit"),
  ];
  return parts.filter(Boolean).join(" and ");
}
