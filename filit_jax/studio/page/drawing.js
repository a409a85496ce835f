// A label map and its history. Tools write class numbers into an array and never read the canvas,
// so no edge is ever a blend of two classes.

export const UNLABELLED = "unlabelled";
const HISTORY = 100;
const OPACITY_ON_PHOTO = 190;

function decode({ values, lengths }, size) {
  const pixels = new Uint16Array(size);
  let start = 0;
  values.forEach((value, run) => pixels.fill(value, start, (start += lengths[run])));
  return pixels;
}

function runsOf(pixels) {
  const values = [];
  const lengths = [];
  for (let start = 0, end = 0; start < pixels.length; start = end) {
    while (pixels[end] === pixels[start]) end++;
    values.push(pixels[start]);
    lengths.push(end - start);
  }
  return { values, lengths };
}

export class Drawing {
  #past = [];
  #future = [];
  #beneath; // What each pixel was before its class was painted there, so that a class can be lifted off again.

  constructor(encoded) {
    this.load(encoded);
  }

  // `photo` names the photo that it is painted on, which shows wherever the drawing is unlabelled.
  load(encoded) {
    const { width, height, names, beneath, photo = "" } = encoded;
    Object.assign(this, { width, height, photo, names: [...names], pixels: decode(encoded, width * height) });
    this.#beneath = decode(beneath ?? encoded, width * height);
  }

  // As the server takes it.
  encode() {
    const { width, height, photo, names } = this;
    return { width, height, photo, names: [...names], ...runsOf(this.pixels) };
  }

  // As the history and the browser keep it.
  snapshot() {
    return { ...this.encode(), beneath: runsOf(this.#beneath) };
  }

  get canUndo() { return this.#past.length > 0; }
  get canRedo() { return this.#future.length > 0; }

  // Call it before each change that should be one step of the history.
  remember() {
    this.#past = [...this.#past.slice(1 - HISTORY), this.snapshot()];
    this.#future = [];
  }

  undo() { this.#move(this.#past, this.#future); }
  redo() { this.#move(this.#future, this.#past); }

  #move(from, to) {
    if (!from.length) return;
    to.push(this.snapshot());
    this.load(from.pop());
  }

  #value(name) {
    if (!this.names.includes(name)) this.names.push(name);
    return this.names.indexOf(name);
  }

  #set(place, value) {
    if (this.pixels[place] === value) return;
    this.#beneath[place] = this.pixels[place];
    this.pixels[place] = value;
  }

  // Points are shares of the width and the height.
  #place([x, y]) {
    const within = (share, side) => Math.max(0, Math.min(side - 1, Math.floor(share * side)));
    return within(y, this.height) * this.width + within(x, this.width);
  }

  #neighbours(place) {
    const { width, pixels } = this;
    const around = [place - width, place + width, place % width ? place - 1 : -1, (place + 1) % width ? place + 1 : -1];
    return around.filter((other) => other >= 0 && other < pixels.length);
  }

  nameAt(point) { return this.names[this.pixels[this.#place(point)]]; }

  shows(name) { return this.names.includes(name) && this.pixels.includes(this.names.indexOf(name)); }

  clear(name) {
    const value = this.#value(name);
    this.pixels.forEach((_, place) => this.#set(place, value));
  }

  replace(names, name) {
    const value = this.#value(name);
    const replaced = this.names.map((each) => names.includes(each));
    this.pixels = this.pixels.map((old) => (replaced[old] ? value : old));
  }

  // Takes the classes `names` off. What they covered comes back, or else their neighbours grow over them.
  lift(names) {
    const lifted = this.names.map((each) => names.includes(each));
    const pixels = (this.pixels = this.pixels.map((value, place) => (lifted[value] ? this.#beneath[place] : value)));
    if (!this.photo && pixels.some((value) => lifted[value])) {
      const waiting = [...pixels.keys()].filter((place) => !lifted[pixels[place]]);
      for (const place of waiting) {
        for (const other of this.#neighbours(place)) {
          if (!lifted[pixels[other]]) continue;
          pixels[other] = pixels[place];
          waiting.push(other);
        }
      }
    }
    this.replace(names, UNLABELLED);
  }

  line(from, to, radius, name) {
    const { width, height } = this;
    const value = this.#value(name);
    const [x0, y0, x1, y1] = [from, to].flatMap(([x, y]) => [x * width - 0.5, y * height - 0.5]);
    const [dx, dy] = [x1 - x0, y1 - y0];
    const length = dx * dx + dy * dy || 1;
    const span = (a, b, side) => [Math.max(0, Math.ceil(Math.min(a, b) - radius)), Math.min(side - 1, Math.max(a, b) + radius)];
    const [left, right] = span(x0, x1, width);
    const [top, bottom] = span(y0, y1, height);
    for (let y = top; y <= bottom; y++) {
      for (let x = left; x <= right; x++) {
        const along = Math.max(0, Math.min(1, ((x - x0) * dx + (y - y0) * dy) / length));
        if (Math.hypot(x - x0 - along * dx, y - y0 - along * dy) <= radius) this.#set(y * width + x, value);
      }
    }
  }

  // On the bare photo it stops at the edges of `regions`, a Drawing of what the photo shows.
  fill(point, name, regions) {
    const value = this.#value(name);
    const start = this.#place(point);
    const old = this.pixels[start];
    const bounds = this.names[old] === UNLABELLED ? regions?.pixels : undefined;
    const waiting = old === value ? [] : [start];
    while (waiting.length) {
      const place = waiting.pop();
      if (this.pixels[place] !== old || bounds?.[place] !== bounds?.[start]) continue;
      this.#set(place, value);
      waiting.push(...this.#neighbours(place));
    }
  }

  polygon(points, name) {
    const { width, height } = this;
    const value = this.#value(name);
    for (let row = 0; row < height; row++) {
      const y = (row + 0.5) / height;
      const crossings = points.flatMap(([x0, y0], index) => {
        const [x1, y1] = points.at(index - 1);
        const x = x0 + ((y - y0) / (y1 - y0)) * (x1 - x0);
        return y0 > y === y1 > y ? [] : [Math.max(0, Math.min(width, Math.round(x * width)))];
      });
      crossings.sort((a, b) => a - b);
      for (let pair = 0; pair < crossings.length; pair += 2) {
        for (let x = crossings[pair]; x < crossings[pair + 1]; x++) this.#set(row * width + x, value);
      }
    }
  }

  // `colourOf` gives a class's [r, g, b]. A class that it has none for is striped.
  paint(canvas, colourOf) {
    const { width, height, pixels } = this;
    const image = new ImageData(width, height);
    const opacity = (name) => (!this.photo ? 255 : name === UNLABELLED ? 0 : OPACITY_ON_PHOTO);
    const table = (stripe) => {
      const bytes = this.names.flatMap((name) => [...(colourOf(name) ?? stripe), opacity(name)]);
      return new Uint32Array(Uint8Array.from(bytes).buffer);
    };
    const tables = [table([60, 60, 60]), table([255, 190, 90])];
    const stripeWidth = Math.ceil(width / 80);
    const words = new Uint32Array(image.data.buffer);
    for (let y = 0, place = 0; y < height; y++) {
      for (let x = 0; x < width; x++, place++) words[place] = tables[((x + y) / stripeWidth) & 1][pixels[place]];
    }
    Object.assign(canvas, { width, height }).getContext("2d").putImageData(image, 0, 0);
  }
}
