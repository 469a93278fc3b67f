// The daemon's public HTTP API. Nothing else here touches the network.

const TOKEN = "sedem-token";

export class ApiError extends Error {
  /** `code` is the daemon's, such as NOT_FOUND. */
  constructor(message, code) {
    super(message);
    this.code = code;
    this.away = code === "UNAVAILABLE";
  }
}

/** The token lasts as long as the browser's tab. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (value) => sessionStorage.setItem(TOKEN, value),
  clear: () => sessionStorage.removeItem(TOKEN),
};

/** The calls under one path. The paths are relative, so a proxy may put a prefix before them. */
function resource(root) {
  return {
    get: (path, query = {}) => call("GET", `${root}${path}?${search(query)}`),
    post: (path, body) => call("POST", root + path, body),
    delete: (path) => call("DELETE", root + path),
  };
}

export const daemon = resource("v1");
export const modelApi = (name) => resource(`v1/models/${name}`);

async function call(method, url, body) {
  const headers = {};
  if (token.get()) headers.authorization = `Bearer ${token.get()}`;
  if (body) headers["content-type"] = "application/json";
  let response;
  let reply;
  try {
    response = await fetch(url, { method, headers, body: JSON.stringify(body), cache: "no-store" });
    reply = JSON.parse(await response.text(), keepingLongIntegers);
  } catch {
    const cause = response
      ? `The reply, with status ${response.status}, is not the daemon's.`
      : "The daemon cannot be reached.";
    throw new ApiError(`${cause} Check that it is running.`, "UNAVAILABLE");
  }
  if (!response.ok) throw new ApiError(asSentence(reply.error ?? response.statusText), reply.code);
  return reply;
}

/** A label may be any int64, which a double would round. To the daemon its digits are the same label. */
function keepingLongIntegers(key, value, context) {
  const rounded = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return rounded && /^-?\d+$/.test(context?.source) ? context.source : value;
}

function search(query) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values].flat().map((value) => [name, value]),
  );
  return new URLSearchParams(pairs.filter(([, value]) => value != null));
}

function asSentence(message) {
  return `${message.charAt(0).toUpperCase()}${message.slice(1)}.`;
}
