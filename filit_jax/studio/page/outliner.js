// Outlining an object in photos, by dragging around it or by clicking its corners.

import { $, element, near, shares, trace } from "./dom.js";

const LONGEST_SIDE = 1200;

export class Outliner {
  photos = [];
  #current;
  #points = [];
  #dragged = 0;
  #pressed = false;

  constructor(changed) {
    const canvas = $("photo");
    const at = (event) => shares(event, canvas).map((share) => +Math.max(0, Math.min(1, share)).toFixed(4));
    this.changed = changed;
    canvas.onpointerdown = (event) => {
      if (event.button || !event.isPrimary) return;
      if (this.#points.length > 2 && near(this.#points[0], at(event), canvas)) return this.close();
      canvas.setPointerCapture(event.pointerId);
      this.#pressed = true;
      this.#dragged = 0;
      this.#points.push(at(event));
      this.#show();
    };
    canvas.onpointermove = (event) => {
      if (!this.#pressed || !event.isPrimary) return;
      // A click that wobbles is still one corner.
      if (!this.#dragged && near(this.#points.at(-1), at(event), canvas)) return;
      this.#dragged++;
      this.#points.push(at(event));
      this.#show();
    };
    canvas.onlostpointercapture = () => {
      this.#pressed = false;
      if (this.#dragged > 1) this.close();
    };
    $("undo-outline").onclick = () => {
      if (!this.#points.splice(0).length) this.#current.outlines.pop();
      this.#show();
    };
  }

  async add(files) {
    const first = this.photos.length;
    try {
      for (const [name, file] of files) {
        const whole = await createImageBitmap(file).catch(() => {
          throw new Error(`${name}: this browser cannot open it. Save it as JPEG or PNG.`);
        });
        const factor = Math.min(LONGEST_SIDE / Math.max(whole.width, whole.height), 8);
        const picture = element("canvas", { width: Math.ceil(whole.width * factor), height: Math.ceil(whole.height * factor) });
        picture.getContext("2d").drawImage(whole, 0, 0, picture.width, picture.height);
        whole.close();
        const photo = { file, picture, outlines: [] };
        photo.button = element("button", { title: name, ariaLabel: name, onclick: () => this.#turnTo(photo) }, picture);
        this.photos.push(photo);
        $("photos").append(photo.button);
      }
    } finally {
      if (this.photos[first]) this.#turnTo(this.photos[first]);
    }
  }

  clear() {
    this.photos = [];
    this.#points = [];
    this.#current = undefined;
    $("photos").replaceChildren();
  }

  close() {
    const points = this.#points.splice(0), step = Math.ceil(points.length / 2000);
    if (points.length > 2) this.#current.outlines.push(points.filter((_, index) => index % step === 0));
    if (this.#current) this.#show();
  }

  #turnTo(photo) {
    this.close();
    this.#current = photo;
    this.#show();
  }

  #show() {
    const { picture, outlines } = this.#current, { width, height } = picture;
    const context = Object.assign($("photo"), { width, height }).getContext("2d");
    context.drawImage(picture, 0, 0);
    Object.assign(context, { fillStyle: "#6aa7ff55", strokeStyle: "#fff", lineWidth: 4, lineJoin: "round" });
    for (const outline of outlines) {
      trace(context, outline);
      context.closePath();
      context.fill("evenodd");
      context.stroke();
    }
    trace(context, this.#points);
    context.stroke();
    for (const [x, y] of this.#points.slice(0, 1)) context.strokeRect(x * width - 9, y * height - 9, 18, 18);
    for (const photo of this.photos) {
      photo.button.ariaPressed = photo === this.#current;
      photo.button.classList.toggle("outlined", photo.outlines.length > 0);
    }
    this.changed();
  }
}
