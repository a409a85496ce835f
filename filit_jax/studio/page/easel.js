// The tools: turns presses and drags on the label map into changes of the drawing.

import { $ } from "./dom.js";
import { outline, ring, Surface } from "./surface.js";

export class Easel {
  #tool;
  #stroking = false;
  #corners = [];
  #undoneCorners = [];

  constructor(drawing, palette, backdrops, changed) {
    Object.assign(this, { drawing, palette, backdrops, changed });
    this.surface = new Surface($("stage"), $("overlay"), this);
    for (const button of document.querySelectorAll("[data-tool]")) button.onclick = () => this.use(button.dataset.tool);
    $("finish").onclick = () => this.closePolygon();
    this.use("brush");
  }

  use(tool) {
    this.#tool = tool;
    for (const button of document.querySelectorAll("[data-tool]")) button.ariaPressed = button.dataset.tool === tool;
    this.dropPolygon();
  }

  resize(by) {
    $("size").valueAsNumber += by;
    this.hover();
  }

  // In pixels of the map. The size is in 256ths of its shorter side.
  get #radius() {
    return Math.max(0.75, ($("size").valueAsNumber * Math.min(this.drawing.width, this.drawing.height)) / 256);
  }

  // Makes `change` one step of the history.
  edit(change) {
    this.drawing.remember();
    change(this.drawing, this.palette.chosen);
    this.dropPolygon();
    this.changed();
  }

  undo() {
    if (this.hasPolygon) this.#undoneCorners.push(this.#corners.pop());
    else {
      this.#undoneCorners = [];
      this.drawing.undo();
    }
    this.changed();
  }

  redo() {
    if (this.#undoneCorners.length) this.#corners.push(this.#undoneCorners.pop());
    else if (!this.hasPolygon) this.drawing.redo();
    this.changed();
  }

  get hasPolygon() { return this.#corners.length > 0; }

  closePolygon() {
    if (this.#corners.length > 2) this.edit((drawing, name) => drawing.polygon(this.#corners, name));
  }

  dropPolygon() {
    this.#corners = [];
    this.#undoneCorners = [];
    this.hover();
  }

  press(point, event) {
    const tool = event.altKey ? "pick" : this.#tool;
    this.#stroking = tool === "brush";
    if (tool === "pick") this.palette.choose(this.drawing.nameAt(point));
    if (tool === "fill") this.edit((drawing, name) => drawing.fill(point, name, this.backdrops.regions));
    if (tool === "brush") this.edit((drawing, name) => drawing.line(point, point, this.#radius, name));
    if (tool !== "polygon") return;
    const corner = this.surface.snapped(point);
    this.#undoneCorners = [];
    if (this.surface.closes(this.#corners, corner)) this.closePolygon();
    else this.#corners.push(corner);
  }

  drag(from, to) {
    if (!this.#stroking) return;
    this.drawing.line(from, to, this.#radius, this.palette.chosen);
    this.changed();
  }

  release() {
    this.#stroking = false;
  }

  // Shows the cursor, the unfinished polygon and what can be undone.
  hover() {
    const svg = $("overlay");
    const { at } = this.surface;
    const radius = this.#tool === "brush" ? (this.#radius * svg.clientWidth) / this.drawing.width : 2;
    const next = at && this.hasPolygon ? [this.surface.snapped(at)] : [];
    outline(svg, [{ points: [...this.#corners, ...next] }, ring(svg, this.#corners[0], 6), ring(svg, at, radius)]);
    Object.assign($("under"), { hidden: !at, textContent: at ? this.palette.titleOf(this.drawing.nameAt(at)) : "" });
    $("finish").hidden = this.#tool !== "polygon";
    $("sizing").hidden = this.#tool === "polygon";
    $("finish").disabled = this.#corners.length < 3;
    $("undo").disabled = !this.hasPolygon && !this.drawing.canUndo;
    $("redo").disabled = !this.#undoneCorners.length && (this.hasPolygon || !this.drawing.canRedo);
  }
}
