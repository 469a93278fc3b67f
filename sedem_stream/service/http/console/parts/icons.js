// The icons, which are line drawings on a grid of 20 by 20.

import { svg } from "../dom.js";

const PATHS = {
  overview: "M3 3v14h14M6.5 12.5l3-4 2.5 2.5 4.5-6",
  files: "M10 12.5V3M6.5 6.5 10 3l3.5 3.5M3.5 12v5h13v-5",
  download: "M10 3v9.5M6.5 9l3.5 3.5L13.5 9M3.5 12v5h13v-5",
  history: "M3 10a7 7 0 1 0 2.2-5.1L3 7M3 3.5V7h3.5M10 6.5V10l2.5 2",
  chevrons: "M7 8l3-3 3 3M7 12l3 3 3-3",
  plus: "M10 4v12M4 10h12",
  try: "M11 2.5 4 11.5h5.5l-.5 6 7-9h-5.5z",
  review: "M3 11l2.5-7h9l2.5 7v5H3zM3 11h4l1 2h4l1-2h4",
  samples: "M3 3h5.5v5.5H3zM11.5 3H17v5.5h-5.5zM3 11.5h5.5V17H3zM11.5 11.5H17V17h-5.5z",
  labels: "M3 3h6.5l8 8-6.5 6.5-8-8zM6.75 6.75h.01",
  checkpoints: "M4.5 17.5V3H16l-2.5 4L16 11H4.5",
  models: "M10 2.5 17.5 6.5 10 10.5 2.5 6.5zM2.5 10 10 14l7.5-4M2.5 13.5l7.5 4 7.5-4",
  photo: "M3 4h14v12H3zM3 13.5 7 9.5l4 4 2-2 4 3.5M13 7.5h.01",
  check: "M4 10.5l4 4 8-9",
  close: "M5 5l10 10M15 5 5 15",
  trash: "M3.5 5.5h13M8 5.5V3h4v2.5M5 5.5 6 17h8l1-11.5",
  warning: "M10 3 2 16.5h16zM10 8.5v3.5M10 14.25h.01",
  lock: "M4.5 9h11v8h-11zM7 9V6a3 3 0 0 1 6 0v3",
  arrow: "M4 10h12M12 6l4 4-4 4",
  pencil: "M3.5 16.5l.75-3.5 9.25-9.25 2.75 2.75L7 15.75zM11.5 5.75l2.75 2.75",
};

export function icon(name) {
  return svg(
    "svg.icon",
    { viewBox: "0 0 20 20", "aria-hidden": "true" },
    svg("path", { d: PATHS[name] }),
  );
}
