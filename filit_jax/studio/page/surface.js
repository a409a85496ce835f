// A picture that is drawn on with a mouse, a pen, a finger or the keyboard.
// Points are [x, y], as shares of the picture's width and height.

const EDGE_PIXELS = 5;
const FINGERTIP_PIXELS = 12;
const KEY_STEP_PIXELS = 10;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const clamp = (share) => Math.max(0, Math.min(1, share));

export class Surface {
  at = null; // The cursor, if it is over the picture.
  #pointer = null; // The one that is pressed, or "key". A palm that lands meanwhile is ignored.

  // `stage` surrounds `picture` with a margin, so that a press just outside the picture still counts.
  // `tool` has press(point, event), drag(from, to), release() and hover().
  constructor(stage, picture, tool) {
    Object.assign(this, { stage, picture, tool });
    stage.onpointerdown = (event) => {
      if (event.button || this.#pointer !== null) return;
      stage.setPointerCapture(event.pointerId);
      this.#press(event.pointerId, this.#pointOf(event), event);
    };
    stage.onpointermove = (event) => {
      if (this.#pointer === null || this.#pointer === event.pointerId) this.#move(this.#pointOf(event));
    };
    stage.onlostpointercapture = (event) => this.#release(event.pointerId);
    stage.onpointerleave = () => this.#pointer === null && this.#move(null);
    stage.onfocus = () => stage.matches(":focus-visible") && this.#move(this.at ?? [0.5, 0.5]);
    stage.onblur = () => this.#release("key");
    stage.onkeydown = (event) => this.#key(event);
    stage.onkeyup = ({ key }) => key === " " && this.#release("key");
  }

  get #size() {
    const { width, height } = this.picture.getBoundingClientRect();
    return [width, height];
  }

  #pointOf({ clientX, clientY }) {
    const box = this.picture.getBoundingClientRect();
    return [(clientX - box.left) / box.width, (clientY - box.top) / box.height];
  }

  #press(pointer, point, event) {
    this.#pointer = pointer;
    this.at = point;
    this.tool.press(point, event);
    this.tool.hover();
  }

  #move(point) {
    if (this.#pointer !== null) this.tool.drag(this.at, point);
    this.at = point;
    this.tool.hover();
  }

  #release(pointer) {
    if (pointer !== this.#pointer) return;
    this.#pointer = null;
    this.tool.release();
  }

  #key(event) {
    const arrow = ARROWS[event.key];
    if (!arrow && event.key !== " ") return;
    event.preventDefault();
    const from = this.at ?? [0.5, 0.5];
    const step = event.shiftKey ? 1 : KEY_STEP_PIXELS;
    if (arrow) this.#move(from.map((share, axis) => clamp(share + (arrow[axis] * step) / this.#size[axis])));
    else if (this.#pointer === null) this.#press("key", from, event);
  }

  // In pixels of the screen.
  distance(a, b) {
    return Math.hypot(...this.#size.map((side, axis) => (a[axis] - b[axis]) * side));
  }

  // Puts a point that is outside the picture, or nearly at its edge, on the edge.
  snapped(point) {
    return point.map((share, axis) => {
      const margin = EDGE_PIXELS / this.#size[axis];
      return share < margin ? 0 : share > 1 - margin ? 1 : +share.toFixed(4);
    });
  }

  // Whether a press at `point` ends a polygon: on its first corner, or on its last one again.
  closes(corners, point) {
    if (corners.length < 3) return false;
    // A thin polygon's last corner lies close to its first, so the reach shrinks with the shortest side.
    const sides = corners.slice(1).map((corner, index) => this.distance(corner, corners[index]));
    const reach = Math.max(1, Math.min(FINGERTIP_PIXELS, ...sides.map((side) => side / 3)));
    return this.distance(corners[0], point) < reach || this.distance(corners.at(-1), point) < 1;
  }
}

// Draws lines that show on any background, in an <svg> that covers the picture and whose viewBox is 0 0 1 1.
export function outline(svg, shapes) {
  const node = ({ points, closed, radii, className }) => {
    const shape = document.createElementNS(svg.namespaceURI, radii ? "ellipse" : closed ? "polygon" : "polyline");
    const [cx, cy] = points[0];
    const attributes = radii ? { cx, cy, rx: radii[0], ry: radii[1] } : { points: points.join(" ") };
    for (const [name, value] of Object.entries({ ...attributes, class: className })) shape.setAttribute(name, value);
    return shape;
  };
  const drawn = shapes.filter(({ points }) => points.length);
  svg.replaceChildren(...["shadow", "line"].flatMap((className) => drawn.map((shape) => node({ ...shape, className }))));
}

// A circle for `outline`, with its radius in pixels of the screen.
export function ring(svg, point, radius) {
  const { width, height } = svg.getBoundingClientRect();
  return { points: point ? [point] : [], radii: [radius / (width || 1), radius / (height || 1)] };
}
