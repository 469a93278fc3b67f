// Who is at this browser. Colleagues see the name in the history, and when two writes conflict.

const NAME = "sedem-reviewer";

export const reviewer = {
  get() {
    if (!localStorage.getItem(NAME))
      reviewer.set(`visitor ${Math.random().toString(36).slice(2, 6)}`);
    return localStorage.getItem(NAME);
  },
  set: (name) => localStorage.setItem(NAME, name),
};

/** One source for each person and day, which is how much the history takes back at once. */
export function sourceName() {
  // Sweden writes its dates as ISO 8601 does.
  return `console: ${reviewer.get()}, ${new Date().toLocaleDateString("sv")}`;
}
