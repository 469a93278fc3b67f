// Accuracy over the stream, with a mark for each event. It is laid out in percent, so it fits any width.

import { fill, h, svg } from "../dom.js";
import { compact, percent, whole } from "../format.js";

const SERIES = [
  { key: "prequential_accuracy", name: "Recent", kind: "recent" },
  { key: "retained_accuracy", name: "Retained", kind: "retained" },
];

/** Draw the chart of a stream of `end` samples. Each of the `marks` has `at`, `kind` and `name`. */
export function accuracyChart(points, marks, end) {
  const series = SERIES.filter(({ key }) => points.some((point) => point[key] != null));
  const accuracies = points.flatMap((point) => series.map(({ key }) => point[key] ?? 1));
  const lowest = Math.min(...accuracies);
  const floor = [0.96, 0.8, 0.6, 0].find((each) => each <= lowest);
  const x = (at) => (100 * at) / end;
  const y = (share) => (100 * (1 - share)) / (1 - floor);
  const verticalLine = (kind, at) =>
    svg(`line.${kind}`, { x1: `${x(at)}%`, x2: `${x(at)}%`, y1: 0, y2: "100%" });

  const gridLines = [0, 1, 2, 3, 4]
    .map((step) => floor + (step * (1 - floor)) / 4)
    .map((share) => [
      svg("line.level", { x1: 0, x2: "100%", y1: `${y(share)}%`, y2: `${y(share)}%` }),
      svg("text", { x: -8, y: `${y(share)}%`, dy: 4, "text-anchor": "end" }, percent(share)),
    ]);
  const counts = ticks(end).map((at) =>
    svg("text", { x: `${x(at)}%`, y: "100%", dy: 20, "text-anchor": "middle" }, compact(at)),
  );
  const curves = series.map(({ key, kind }) => {
    const corners = points
      .filter((point) => point[key] != null)
      .map((point) => `${x(point.at)},${y(point[key])}`);
    // The first corner is given twice, so that a lone point is drawn too.
    return svg(`polyline.${kind}`, { points: [corners[0], ...corners].join(" ") });
  });

  const legend = h("figcaption");
  const pointer = svg("g");
  const kinds = new Map(marks.map(({ kind, name }) => [kind, name]));
  /** Show the figures at the point under the pointer, or the key if there is no such point. */
  function showLegend(point) {
    fill(pointer, point && verticalLine("pointer", point.at));
    fill(
      legend,
      series.map(({ key, name, kind }) =>
        h(`span.key.${kind}`, name, point && h("b", percent(point[key], 1))),
      ),
      point
        ? h("span", `at sample ${whole(point.at)}`)
        : [...kinds].map(([kind, name]) => h(`span.key.${kind}`, name)),
    );
  }
  function onpointermove({ clientX, currentTarget }) {
    const { left, width } = currentTarget.getBoundingClientRect();
    const distance = (point) => Math.abs(point.at - (end * (clientX - left)) / width);
    showLegend(points.reduce((best, point) => (distance(point) < distance(best) ? point : best)));
  }
  showLegend();

  const summary = series.map(({ key, name }) => `${name} ${percent(points.at(-1)[key], 1)}`);
  const plot = svg(
    "svg",
    {
      role: "img",
      "aria-label": `Accuracy by samples learned. ${summary.join(", ")}`,
      onpointermove,
      onpointerleave: () => showLegend(),
    },
    gridLines,
    counts,
    marks.map(({ at, kind }) => verticalLine(kind, at)),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, curves.reverse()),
    pointer,
  );
  return h("figure.chart", legend, h("div", plot));
}

/** Return up to six round numbers from 0 to `end`. */
function ticks(end) {
  const unit = 10 ** Math.max(0, Math.floor(Math.log10(end / 5)));
  const step = unit * [1, 2, 5, 10].find((factor) => end / (factor * unit) < 6);
  return Array.from({ length: Math.floor(end / step) + 1 }, (_, index) => index * step);
}
