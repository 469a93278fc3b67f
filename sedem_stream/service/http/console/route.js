// Addresses within the page: #/MODEL/SCREEN?QUERY.

export function link(model, screen, query = {}) {
  const search = String(new URLSearchParams(query));
  return `#/${model}/${screen}${search && `?${search}`}`;
}

export function currentRoute() {
  const [, model, screen, search] = location.hash.match(/^#\/([\w.-]+)\/?(\w*)\??(.*)/) ?? [];
  return { model, screen: screen || "overview", query: new URLSearchParams(search) };
}

/** Where a person is within a screen, such as on which page. It outlasts a reload and Back. */
export const bookmark = {
  get: () => history.state ?? {},
  set: (fields) => history.replaceState({ ...history.state, ...fields }, ""),
};
