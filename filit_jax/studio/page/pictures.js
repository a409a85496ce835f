// The model's picture, its seed and its variations. One request is out at a time, always for the newest
// drawing, so strokes that come faster than pictures are never queued.

import { limits, NoAnswer } from "./api.js";
import { $, element } from "./dom.js";
import { notice } from "./notices.js";

const VARIATIONS = 4;
const QUIET_MS = 400;
const LARGEST_FACTOR = 3;

export class Pictures {
  seed = 0;
  #firstVariation = 1; // Choosing a variation leaves it alone, so that the others stay where they are.
  #version = 0;
  #busy = false;
  #timer;
  #stream = Math.random().toString(36).slice(2);

  // `request(path, seed)` asks the server for the drawing's picture.
  constructor(request, changed) {
    this.request = request;
    const button = () => {
      // A button's value is the seed of the picture that it shows, whichever are being drawn meanwhile.
      const onclick = ({ currentTarget }) => {
        this.#use(Number(currentTarget.value));
        changed();
      };
      return element("button", { onclick, disabled: true }, element("canvas"));
    };
    $("variations").append(...Array.from({ length: VARIATIONS }, button));
    $("shuffle").onclick = () => {
      this.setSeed(Math.floor(Math.random() * 10_000));
      changed();
    };
    $("seed").oninput = () => {
      const text = $("seed").value.trim();
      const valid = /^\d+$/.test(text) && Number(text) <= limits.seed;
      const rule = `A seed is a whole number of up to ${`${limits.seed}`.length} digits. The picture still has the seed ${this.seed}.`;
      $("seed").ariaInvalid = !valid;
      notice("seed", valid || !text ? null : rule);
      if (!valid) return;
      this.seed = Number(text);
      this.#firstVariation = this.seed + 1;
      changed();
    };
    $("seed").onblur = () => this.#use(this.seed);
  }

  setSeed(seed) {
    if (seed !== this.seed) this.#firstVariation = seed + 1;
    this.#use(seed);
  }

  #use(seed) {
    this.seed = seed;
    Object.assign($("seed"), { value: seed, ariaInvalid: false });
    notice("seed", null);
  }

  #markChosen() {
    for (const button of $("variations").children) button.ariaPressed = button.value === `${this.seed}`;
  }

  // Returns whether it drew. The server drops a request that a newer one has overtaken.
  async #draw(canvas, seed) {
    const response = await this.request(`draw?stream=${this.#stream}`, seed);
    if (response.status === 204) return false;
    const bitmap = await createImageBitmap(await response.blob());
    // The canvas enlarges more smoothly than the page, but is slow without a GPU. So it does whole multiples, and the page the rest.
    const fitting = Math.floor((canvas.clientWidth * devicePixelRatio) / bitmap.width);
    const factor = Math.max(1, Math.min(LARGEST_FACTOR, fitting));
    const context = Object.assign(canvas, { width: factor * bitmap.width, height: factor * bitmap.height }).getContext("2d");
    Object.assign(context, { imageSmoothingQuality: "high" }).drawImage(bitmap, 0, 0, canvas.width, canvas.height);
    bitmap.close();
    return true;
  }

  async refresh() {
    this.#version++;
    clearTimeout(this.#timer);
    this.#markChosen();
    $("picture").ariaBusy = true;
    if (this.#busy) return;
    this.#busy = true;
    let failure = null;
    try {
      for (let drawn; drawn !== this.#version; ) {
        const version = this.#version;
        if (await this.#draw($("picture"), this.seed)) drawn = version;
      }
      // If one fails, so does the next picture, which says why.
      this.#timer = setTimeout(() => this.#vary(this.#version).catch(() => {}), QUIET_MS);
    } catch (error) {
      failure = error;
    }
    // The page already says when the server does not answer.
    notice("picture", failure instanceof NoAnswer ? null : failure?.message);
    $("picture").classList.toggle("stale", failure !== null);
    $("picture").ariaBusy = this.#busy = false;
  }

  async #vary(version) {
    for (const [place, button] of [...$("variations").children].entries()) {
      const seed = (this.#firstVariation + place) % (limits.seed + 1);
      if (version !== this.#version || !(await this.#draw(button.firstChild, seed))) return;
      Object.assign(button, { value: seed, disabled: false, title: `Seed ${seed}`, ariaLabel: `Seed ${seed}` });
      this.#markChosen();
    }
  }
}
