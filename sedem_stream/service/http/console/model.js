// One model, as this visit to a screen knows it, and every write that the console makes to it.

import { modelApi } from "./api.js";
import { sourceName } from "./reviewer.js";

export class Model {
  /** The latest write that is known of. Whatever is read from now on includes it. */
  latestWrite = 0;
  #refreshing;

  constructor(name) {
    this.name = name;
    this.api = modelApi(name);
  }

  /** A label whose last sample was relabelled or taken back is of no use to offer. */
  get labels() {
    return this.status.labels.filter(({ count }) => count > 0).map(({ label }) => label);
  }

  async refresh() {
    this.status = await this.api.get("");
    this.#note(this.status.history?.latest_write);
    return this.status;
  }

  /** For after a write, so that quick keys do not wait for a new scorecard each. */
  refreshSoon() {
    const earlier = this.#refreshing;
    this.#refreshing = (async () => {
      await earlier;
      if (this.#refreshing === mine) await this.refresh().catch(() => {});
    })();
    const mine = this.#refreshing;
    return mine;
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
    this.#note(receipt.write);
    return receipt;
  }

  /** An erasure has no source, since nothing takes it back. */
  async erase(body) {
    const receipt = await this.api.post("/delete", body);
    this.#note(receipt.write);
    return receipt;
  }

  /** Answers follow at once. Only after the rebuild has the model also lost the columns they brought. */
  async undo(writes, { wait = false } = {}) {
    await this.api.post("/undo", { writes, wait });
    await this.refresh();
  }

  #note(write) {
    this.latestWrite = Math.max(this.latestWrite, write ?? 0);
  }
}

/** The fields by which a write reaches the very samples that were shown, as they were shown. */
export function targets(samples) {
  return {
    ids: samples.map(({ id }) => id),
    numbers: samples.map(({ number }) => number),
    as_of: Math.min(...samples.map(({ asOf }) => asOf)),
  };
}
