// Real photos to paint on. The browser keeps the last few, and sends one again if the server has lost it.

import { upload } from "./api.js";
import { $ } from "./dom.js";
import { Drawing, UNLABELLED } from "./drawing.js";
import { Records } from "./storage.js";

const MOST = 4;
const GONE = 410;

export class Backdrops {
  // The regions that the model sees in the photo that is shown, as a Drawing, or null.
  regions = null;
  #records = new Records("backdrops");
  #opened = new Map(); // This page's own, which undo can go back to.
  #shownId = "";

  // Returns an empty drawing on the photo.
  async open(file) {
    const view = await (await upload("view", [file])).blob();
    const { id, regions } = await (await upload("backdrop", [file])).json();
    const record = { id, file, view, regions, time: Date.now() };
    this.#opened.set(id, record);
    await this.#records.put(record);
    const newestFirst = (await this.#records.all()).sort((a, b) => b.time - a.time);
    for (const old of newestFirst.slice(MOST)) this.#records.delete(old.id);
    const { width, height } = regions;
    return { width, height, photo: id, names: [UNLABELLED], values: [0], lengths: [width * height] };
  }

  async find(id) {
    return this.#opened.get(id) ?? (await this.#records.get(id));
  }

  // Shows the photo under the map, or none for "".
  async show(id) {
    if (id === this.#shownId) return;
    this.#shownId = id;
    const record = id && (await this.find(id));
    if (id !== this.#shownId) return;
    this.regions = record ? new Drawing(record.regions) : null;
    URL.revokeObjectURL($("backdrop").src);
    $("backdrop").hidden = !record;
    if (record) $("backdrop").src = URL.createObjectURL(record.view);
    else this.#shownId = "";
  }

  // Returns what `request` does, which needs the server to hold the photo `id`.
  async using(id, request) {
    try {
      return await request();
    } catch (error) {
      const record = error.status === GONE && (await this.find(id));
      if (!record) throw error;
      await upload("backdrop", [record.file]);
      return request();
    }
  }
}
