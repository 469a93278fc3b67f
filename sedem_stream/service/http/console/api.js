// The daemon's public HTTP API. Nothing else here touches the network.

const TOKEN_KEY = "sedem-token";

export class ApiError extends Error {
  /** `code` is the daemon's status code, such as NOT_FOUND, or UNREACHABLE if no reply came. */
  constructor(message, code) {
    super(message);
    this.code = code;
    /** The connection or the token is at fault, so the same call may succeed later. */
    this.isConnectionFault = code === "UNREACHABLE" || code === "UNAUTHENTICATED";
    /** Somebody else's write came first. */
    this.isStale = code === "ABORTED";
  }
}

/** The token lasts as long as the browser's tab. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  set: (value) => sessionStorage.setItem(TOKEN_KEY, value),
  clear: () => sessionStorage.removeItem(TOKEN_KEY),
};

/** Return the calls under one path. Paths are relative, so a proxy may put a prefix before them. */
function resource(root) {
  return {
    get: (path, query = {}, signal) =>
      call("GET", `${root}${path}?${new URLSearchParams(pairs(query))}`, { signal }),
    post: (path, body) => call("POST", root + path, { body }),
    delete: (path) => call("DELETE", root + path),
    /** Send a form. `onLine` is called with each line of the reply, and the last is the result. */
    upload(path, fields, { signal, onLine } = {}) {
      const body = new FormData();
      for (const [name, value] of pairs(fields)) body.append(name, value);
      return call("POST", root + path, { body, signal, onLine });
    },
  };
}

export const daemon = resource("v1");
export const modelApi = (name) => resource(`v1/models/${name}`);

async function call(method, url, { body, signal, onLine } = {}) {
  const headers = {};
  if (token.get()) headers.authorization = `Bearer ${token.get()}`;
  if (body?.constructor === Object) {
    headers["content-type"] = "application/json";
    body = JSON.stringify(body);
  }
  let reply;
  let isRefused;
  try {
    const response = await fetch(url, { method, headers, body, signal, cache: "no-store" });
    for await (const line of lines(response.body)) {
      reply = JSON.parse(line, keepingLongIntegers);
      isRefused = !response.ok || "code" in reply;
      if (!isRefused) onLine?.(reply);
    }
  } catch {
    signal?.throwIfAborted();
    reply = undefined;
  }
  // A refusal with no code comes from a proxy, and not from the daemon.
  if (!reply || (isRefused && !reply.code))
    throw new ApiError("The daemon cannot be reached.", "UNREACHABLE");
  if (isRefused) throw new ApiError(asSentence(reply.error), reply.code);
  return reply;
}

async function* lines(stream) {
  const reader = stream.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const parts = chunk.value.split("\n");
    parts[0] = rest + parts[0];
    rest = parts.pop();
    yield* parts;
  }
  if (rest) yield rest;
}

/**
 * Keep an integer as its digits if a double would round it. A label may be any int64, and the
 * daemon takes its digits as the same label.
 */
function keepingLongIntegers(key, value, context) {
  const rounded = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return rounded && /^-?\d+$/.test(context?.source) ? context.source : value;
}

/** Return fields as pairs of a name and a value. A list gives a pair for each of its items. */
function pairs(fields) {
  return Object.entries(fields)
    .flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
    .filter(([, value]) => value != null);
}

/** Add a capital and a full stop. A message that starts with a file's name keeps its case. */
export function asSentence(message) {
  const startsWithName = /^\S+\.\w+[,: ]/.test(message);
  if (startsWithName) return `${message}.`;
  return `${message.charAt(0).toUpperCase()}${message.slice(1)}.`;
}
