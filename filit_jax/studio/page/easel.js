// The tools: turns a mouse, a pen or a finger on the label map into changes of the drawing.

import { $, near, shares, trace } from "./dom.js";

export class Easel {
  #tool;
  #pointer = null; // The one that is painting. A palm that lands meanwhile is ignored.
  #at = null;
  #corners = [];

  constructor(drawing, palette, changed) {
    Object.assign(this, { drawing, palette, changed, canvas: $("overlay") });
    this.canvas.onpointerdown = (event) => this.#press(event);
    this.canvas.onpointermove = (event) => this.#move(event);
    this.canvas.onlostpointercapture = () => (this.#pointer = null);
    this.canvas.onpointerleave = () => this.#hover(null);
    for (const button of document.querySelectorAll("[data-tool]")) button.onclick = () => this.use(button.dataset.tool);
    this.use("brush");
  }

  use(tool) {
    this.#tool = tool;
    for (const button of document.querySelectorAll("[data-tool]")) button.ariaPressed = button.dataset.tool === tool;
    this.dropPolygon();
  }

  resize(by) {
    $("size").valueAsNumber += by;
    this.#hover(this.#at);
  }

  // The size is in 256ths of the map's shorter side.
  get #radius() {
    return Math.max(0.75, ($("size").valueAsNumber * Math.min(this.drawing.width, this.drawing.height)) / 256);
  }

  edit(change) {
    this.drawing.remember();
    change(this.drawing, this.palette.chosen);
    this.changed();
  }

  get hasPolygon() { return this.#corners.length > 0; }

  closePolygon() {
    if (this.#corners.length > 2) this.edit((drawing, name) => drawing.polygon(this.#corners, name));
    this.dropPolygon();
  }

  dropPolygon() {
    this.#corners = [];
    this.#hover(this.#at);
  }

  #press(event) {
    if (event.button || this.#pointer !== null) return;
    const point = shares(event, this.canvas), tool = event.altKey ? "pick" : this.#tool;
    document.activeElement.blur();
    if (tool === "pick") this.palette.choose(this.drawing.nameAt(point));
    if (tool === "fill") this.edit((drawing, name) => drawing.fill(point, name));
    if (tool === "brush") {
      this.canvas.setPointerCapture((this.#pointer = event.pointerId));
      this.edit((drawing, name) => drawing.line(point, point, this.#radius, name));
    }
    if (tool === "polygon") {
      const ends = this.#corners.length > 2 ? [this.#corners[0], this.#corners.at(-1)] : [];
      if (ends.some((end) => near(end, point, this.canvas))) this.closePolygon();
      else this.#corners.push(point);
    }
    this.#hover(point);
  }

  #move(event) {
    if (this.#pointer !== null && event.pointerId !== this.#pointer) return;
    const point = shares(event, this.canvas);
    if (this.#pointer !== null) {
      this.drawing.line(this.#at ?? point, point, this.#radius, this.palette.chosen);
      this.changed();
    }
    this.#hover(point);
  }

  #hover(point) {
    const { canvas } = this, scale = devicePixelRatio;
    this.#at = point;
    Object.assign($("under"), { hidden: !point, textContent: point ? this.drawing.nameAt(point) : "" });
    const context = Object.assign(canvas, { width: canvas.clientWidth * scale, height: canvas.clientHeight * scale }).getContext("2d");
    const circle = ([x, y], radius) => {
      context.moveTo(x * canvas.width + radius, y * canvas.height);
      context.arc(x * canvas.width, y * canvas.height, radius, 0, 2 * Math.PI);
    };
    trace(context, point && this.hasPolygon ? [...this.#corners, point] : this.#corners);
    if (this.hasPolygon) circle(this.#corners[0], 6 * scale);
    if (point && this.#tool === "brush") circle(point, (this.#radius * canvas.width) / this.drawing.width);
    for (const [strokeStyle, width] of [["#000a", 3], ["#fff", 1.5]]) {
      Object.assign(context, { strokeStyle, lineWidth: width * scale }).stroke();
    }
  }
}
