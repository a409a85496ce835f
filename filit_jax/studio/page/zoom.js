// Zooming the outliner's photo, with buttons, Ctrl and the wheel, or two fingers. Its window scrolls to pan.

import { $ } from "./dom.js";

const MOST = 16;
const STEP = 1.5;

export class Zoom {
  #factor = 1;
  #fingers = new Map();

  // `pinching` is called when a second finger lands, as the first was then not drawing after all.
  constructor(surface, pinching) {
    this.surface = surface;
    const pane = $("photo-window");
    $("zoom-in").onclick = () => this.#by(STEP);
    $("zoom-out").onclick = () => this.#by(1 / STEP);
    $("photo").onload = () => {
      pane.style.setProperty("--aspect", $("photo").naturalWidth / $("photo").naturalHeight);
      this.#by(0);
    };
    pane.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.#by(Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 100), [event.clientX, event.clientY]);
    }, { passive: false });
    pane.onpointerdown = (event) => {
      if (event.pointerType !== "touch") return;
      this.#fingers.set(event.pointerId, [event.clientX, event.clientY]);
      if (this.#fingers.size === 2) pinching();
    };
    pane.onpointermove = (event) => {
      if (!this.#fingers.has(event.pointerId)) return;
      const before = this.#grip();
      this.#fingers.set(event.pointerId, [event.clientX, event.clientY]);
      const after = this.#grip();
      if (before?.width) this.#by(after.width / before.width, before.centre, after.centre);
    };
    pane.onpointerup = pane.onpointercancel = (event) => this.#fingers.delete(event.pointerId);
    pane.onkeyup = () => this.#showCursor();
  }

  #grip() {
    if (this.#fingers.size !== 2) return null;
    const [[x0, y0], [x1, y1]] = this.#fingers.values();
    return { width: Math.hypot(x1 - x0, y1 - y0), centre: [(x0 + x1) / 2, (y0 + y1) / 2] };
  }

  // What lay at the screen's point `from` comes to lie at `to`.
  #by(ratio, from, to = from) {
    const pane = $("photo-window");
    const frame = pane.getBoundingClientRect();
    const centre = [frame.left + frame.width / 2, frame.top + frame.height / 2];
    const [[fromX, fromY], [toX, toY]] = [from ?? centre, to ?? centre];
    const before = $("photo").getBoundingClientRect();
    this.#factor = Math.max(1, Math.min(MOST, this.#factor * ratio));
    pane.style.setProperty("--zoom", this.#factor);
    const after = $("photo").getBoundingClientRect();
    pane.scrollBy(
      after.left + ((fromX - before.left) / before.width) * after.width - toX,
      after.top + ((fromY - before.top) / before.height) * after.height - toY,
    );
    $("zoom-out").disabled = this.#factor === 1;
    $("zoom-in").disabled = this.#factor === MOST;
    this.surface.tool.hover();
  }

  // The arrow keys can take the cursor out of the window.
  #showCursor() {
    if (this.surface.at) $("outlines").lastChild.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
}
