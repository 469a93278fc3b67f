// Who is at this browser. Colleagues see the name in the history, and when two writes conflict.

const NAME_KEY = "sedem-reviewer";

export const reviewer = {
  get() {
    if (!localStorage.getItem(NAME_KEY))
      reviewer.set(`visitor ${Math.random().toString(36).slice(2, 6)}`);
    return localStorage.getItem(NAME_KEY);
  },
  set: (name) => localStorage.setItem(NAME_KEY, name),
};

/** Name the console's writes by person and day, since History takes back one source at a time. */
export function sourceName() {
  // Sweden writes its dates as ISO 8601 does.
  return `console: ${reviewer.get()}, ${new Date().toLocaleDateString("sv")}`;
}
