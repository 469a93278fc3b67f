// Formatting numbers, sizes and times for people.

const formatter = (options) => new Intl.NumberFormat("en", options).format;

export const whole = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumFractionDigits: 1 });
/** Format with six significant digits, but never fewer than the whole part has. */
export const decimal = formatter({
  maximumSignificantDigits: 6,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
  useGrouping: false,
});

export function percent(share, digits = 0) {
  return share == null ? "–" : `${(100 * share).toFixed(digits)}%`;
}

export function count(number, noun) {
  return `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
}

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(size || 1) / 10));
  const amount = Number((size / 1024 ** power).toFixed(1));
  return `${amount} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function moment(seconds) {
  return new Date(1000 * seconds).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

/** Say how long ago a Unix time was, as in "5 minutes ago", or give its date after a day. */
export function ago(seconds) {
  const minutes = Math.floor((Date.now() / 1000 - seconds) / 60);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${count(minutes, "minute")} ago`;
  return minutes < 24 * 60 ? `${count(Math.floor(minutes / 60), "hour")} ago` : moment(seconds);
}

/** Compare texts as a dictionary does, but with 9 before 10. */
export const alphabetical = new Intl.Collator("en", { numeric: true }).compare;
