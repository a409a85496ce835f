// A label map and its history. Tools write class numbers into an array and never read the canvas,
// so no edge is ever a blend of two classes.

const HISTORY = 100;

export class Drawing {
  #past = [];
  #future = [];

  constructor(encoded) {
    this.load(encoded);
  }

  load({ width, height, names, values, lengths }) {
    Object.assign(this, { width, height, names: [...names], pixels: new Uint16Array(width * height) });
    let start = 0;
    values.forEach((value, run) => this.pixels.fill(value, start, (start += lengths[run])));
  }

  encode() {
    const { width, height, names, pixels } = this, values = [], lengths = [];
    for (let start = 0, end = 0; start < pixels.length; start = end) {
      while (pixels[end] === pixels[start]) end++;
      values.push(pixels[start]);
      lengths.push(end - start);
    }
    return { width, height, names: [...names], values, lengths };
  }

  get canUndo() { return this.#past.length > 0; }
  get canRedo() { return this.#future.length > 0; }

  // Call it before each change that should be one step of the history.
  remember() {
    this.#past = [...this.#past.slice(1 - HISTORY), this.encode()];
    this.#future = [];
  }

  undo() { this.#move(this.#past, this.#future); }
  redo() { this.#move(this.#future, this.#past); }

  #move(from, to) {
    if (!from.length) return;
    to.push(this.encode());
    this.load(from.pop());
  }

  #value(name) {
    if (!this.names.includes(name)) this.names.push(name);
    return this.names.indexOf(name);
  }

  // Points are shares of the width and the height.
  #place([x, y]) {
    const within = (share, side) => Math.max(0, Math.min(side - 1, Math.floor(share * side)));
    return within(y, this.height) * this.width + within(x, this.width);
  }

  nameAt(point) { return this.names[this.pixels[this.#place(point)]]; }

  clear(name) { this.pixels.fill(this.#value(name)); }

  line(from, to, radius, name) {
    const { width, height, pixels } = this, value = this.#value(name);
    const [x0, y0, x1, y1] = [from, to].flatMap(([x, y]) => [x * width - 0.5, y * height - 0.5]);
    const dx = x1 - x0, dy = y1 - y0, length = dx * dx + dy * dy || 1;
    const span = (a, b, side) => [Math.max(0, Math.ceil(Math.min(a, b) - radius)), Math.min(side - 1, Math.max(a, b) + radius)];
    const [left, right] = span(x0, x1, width), [top, bottom] = span(y0, y1, height);
    for (let y = top; y <= bottom; y++) {
      for (let x = left; x <= right; x++) {
        const along = Math.max(0, Math.min(1, ((x - x0) * dx + (y - y0) * dy) / length));
        if (Math.hypot(x - x0 - along * dx, y - y0 - along * dy) <= radius) pixels[y * width + x] = value;
      }
    }
  }

  fill(point, name) {
    const { width, pixels } = this, value = this.#value(name), waiting = [this.#place(point)];
    const old = pixels[waiting[0]];
    while (old !== value && waiting.length) {
      const place = waiting.pop();
      if (pixels[place] !== old) continue;
      pixels[place] = value;
      waiting.push(place - width, place + width);
      if (place % width) waiting.push(place - 1);
      if ((place + 1) % width) waiting.push(place + 1);
    }
  }

  polygon(points, name) {
    const { width, height, pixels } = this, value = this.#value(name);
    for (let row = 0; row < height; row++) {
      const y = (row + 0.5) / height;
      const crossings = points.flatMap(([x0, y0], index) => {
        const [x1, y1] = points.at(index - 1), x = x0 + ((y - y0) / (y1 - y0)) * (x1 - x0);
        return y0 > y === y1 > y ? [] : [Math.max(0, Math.min(width, Math.round(x * width)))];
      });
      crossings.sort((a, b) => a - b);
      for (let i = 0; i < crossings.length; i += 2) pixels.fill(value, row * width + crossings[i], row * width + crossings[i + 1]);
    }
  }

  paint(canvas, colourOf) {
    const { width, height, pixels } = this, image = new ImageData(width, height);
    const colours = new Uint32Array(Uint8Array.from(this.names.flatMap((name) => [...colourOf(name), 255])).buffer);
    const words = new Uint32Array(image.data.buffer);
    for (let place = 0; place < pixels.length; place++) words[place] = colours[pixels[place]];
    Object.assign(canvas, { width, height }).getContext("2d").putImageData(image, 0, 0);
  }
}
