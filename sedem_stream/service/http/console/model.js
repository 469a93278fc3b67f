// One model, as this visit to a screen knows it, and every write that the console makes to it.

import { modelApi } from "./api.js";
import { sourceName } from "./reviewer.js";

export class Model {
  /** The number of the latest write known here. Whatever is read from now on includes it. */
  latestWrite = 0;
  #refreshing;

  constructor(name) {
    this.name = name;
    this.api = modelApi(name);
  }

  /** The labels worth offering, which leaves out any that no sample has any more. */
  get labels() {
    return this.status.labels.filter(({ count }) => count > 0).map(({ label }) => label);
  }

  async refresh() {
    this.status = await this.api.get("");
    this.#recordWrite(this.status.history?.latest_write);
    return this.status;
  }

  /** Refresh after a write. Calls made while one is under way share a single further refresh. */
  refreshSoon() {
    const earlier = this.#refreshing;
    this.#refreshing = (async () => {
      await earlier;
      if (this.#refreshing === thisRefresh) await this.refresh().catch(() => {});
    })();
    const thisRefresh = this.#refreshing;
    return thisRefresh;
  }

  /** List samples. Each has `asOf`, with which a write to it is refused once it is out of date. */
  async list(path, query) {
    const asOf = this.latestWrite;
    const { samples } = await this.api.get(path, query);
    return samples.map((sample) => ({ ...sample, asOf }));
  }

  /** Make a write under the reviewer's name. */
  async write(path, body) {
    const receipt = await this.api.post(path, { source: sourceName(), ...body });
    this.#recordWrite(receipt.write);
    return receipt;
  }

  /** Delete samples. This write has no source, since nothing can take it back. */
  async erase(body) {
    const receipt = await this.api.post("/delete", body);
    this.#recordWrite(receipt.write);
    return receipt;
  }

  /** Take writes back. With `wait`, also wait for the rebuild, which drops any columns they added. */
  async undo(writes, { wait = false } = {}) {
    await this.api.post("/undo", { writes, wait });
    await this.refresh();
  }

  #recordWrite(write) {
    this.latestWrite = Math.max(this.latestWrite, write ?? 0);
  }
}

/** Return the fields that make a write reach exactly these samples, unless they have changed. */
export function targets(samples) {
  return {
    ids: samples.map(({ id }) => id),
    numbers: samples.map(({ number }) => number),
    as_of: Math.min(...samples.map(({ asOf }) => asOf)),
  };
}
