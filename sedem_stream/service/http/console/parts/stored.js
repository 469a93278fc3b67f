// Samples with their stored inputs.

/** The query for a list of samples that are to be shown. */
export const WITH_INPUTS = { inputs: true, thumbnail: 256 };

/** The daemon reads only so many bytes for one list, and a page of a phone's photos is more. */
export async function storedSamples(api, query) {
  try {
    return (await api.get("/samples", { ...query, ...WITH_INPUTS })).samples;
  } catch (error) {
    if (error.code !== "RESOURCE_EXHAUSTED" || query.limit === 1) throw error;
  }
  const half = Math.ceil(query.limit / 2);
  const first = await storedSamples(api, { ...query, limit: half });
  if (first.length < half) return first;
  const rest = { ...query, limit: query.limit - half, before: first.at(-1).number };
  return [...first, ...(await storedSamples(api, rest))];
}

/** The inputs of the samples whose `field`, "id" or "number", has these values, by that value. */
export async function inputsOf(api, field, values) {
  const limit = values.length;
  const samples = limit ? await storedSamples(api, { [`${field}s`]: values, limit }) : [];
  return new Map(samples.map((sample) => [sample[field], sample.input]));
}
