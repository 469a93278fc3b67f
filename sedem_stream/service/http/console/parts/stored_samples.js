// Fetching samples with their stored inputs.

/** The query for a list of samples that are to be shown. */
export const WITH_INPUTS = { inputs: true, thumbnail: 256 };

/** List samples, in halves if their inputs are more than the daemon reads for one list. */
export async function storedSamples(model, query) {
  try {
    return await model.list("/samples", { ...query, ...WITH_INPUTS });
  } catch (error) {
    if (error.code !== "RESOURCE_EXHAUSTED" || query.limit === 1) throw error;
  }
  const half = Math.ceil(query.limit / 2);
  const first = await storedSamples(model, { ...query, limit: half });
  if (first.length < half) return first;
  const rest = { ...query, limit: query.limit - half, before: first.at(-1).number };
  return [...first, ...(await storedSamples(model, rest))];
}

/** Fetch the samples with these values of `field`, which is "id" or "number", as a map by value. */
export async function samplesBy(model, field, values) {
  const limit = values.length;
  const samples = limit ? await storedSamples(model, { [`${field}s`]: values, limit }) : [];
  return new Map(samples.map((sample) => [sample[field], sample]));
}
