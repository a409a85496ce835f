// The model's picture and its variations. One request is out at a time, always for the newest
// drawing, so strokes that come faster than pictures are never queued.

import { post } from "./api.js";
import { $, element, toast } from "./dom.js";

const VARIATIONS = 4;
const QUIET_MS = 400;

export class Pictures {
  #version = 0;
  #busy = false;
  #timer;
  #stream = Math.random().toString(36).slice(2);

  constructor(drawing, chooseSeed) {
    this.drawing = drawing;
    const button = (place) => element("button", { onclick: () => chooseSeed(this.seed + 1 + place) }, element("canvas"));
    $("variations").append(...Array.from({ length: VARIATIONS }, (_, place) => button(place)));
  }

  get seed() {
    return Math.max(0, Math.min(999_999, Math.floor($("seed").valueAsNumber) || 0));
  }

  async #draw(canvas, seed) {
    const response = await post(`draw?seed=${seed}&stream=${this.#stream}`, this.drawing.encode());
    if (response.status === 204) return;
    const bitmap = await createImageBitmap(await response.blob());
    // Enlarged here, since the canvas's filter is better than the page's.
    const context = Object.assign(canvas, { width: 3 * bitmap.width, height: 3 * bitmap.height }).getContext("2d");
    Object.assign(context, { imageSmoothingQuality: "high" }).drawImage(bitmap, 0, 0, canvas.width, canvas.height);
    bitmap.close();
  }

  async refresh() {
    this.#version++;
    clearTimeout(this.#timer);
    $("picture").ariaBusy = true;
    if (this.#busy) return;
    this.#busy = true;
    try {
      for (let drawn; drawn !== this.#version; ) {
        drawn = this.#version;
        await this.#draw($("picture"), this.seed);
      }
      this.#timer = setTimeout(() => this.#vary(this.#version).catch(() => {}), QUIET_MS);
    } catch (error) {
      toast(error.message, true);
    }
    $("picture").ariaBusy = this.#busy = false;
  }

  async #vary(version) {
    for (const [place, button] of [...$("variations").children].entries()) {
      if (version !== this.#version) return;
      await this.#draw(button.firstChild, this.seed + 1 + place);
      button.title = button.ariaLabel = `Seed ${this.seed + 1 + place}`;
    }
  }
}
