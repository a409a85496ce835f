// Outlining an object in photos, by dragging around it or by clicking its corners.
// The browser keeps the photos and their outlines until they are taught or removed.

import { limits, upload } from "./api.js";
import { $, element } from "./dom.js";
import { isPhoto, takeEach } from "./files.js";
import { Records } from "./storage.js";
import { outline, ring, Surface } from "./surface.js";
import { Zoom } from "./zoom.js";

const WOBBLE_PIXELS = 8;
const MOST_CORNERS = 2000;

export class Outliner {
  // Each has an id, a name, its file, a view for the browser, its outlines, and the corners of an unfinished one.
  // `lesson` is the id of the lesson that it was given to, unless it has changed since.
  photos = [];
  #current;
  #dragStart = null; // How many corners there were before this press.
  #files = new Records("photos");
  #outlines = new Records("outlines");

  constructor(changed) {
    this.changed = changed;
    this.surface = new Surface($("photo-stage"), $("photo"), this);
    this.zoom = new Zoom(this.surface, () => this.#abandonPress());
    $("undo-outline").onclick = () => this.undo();
    $("finish-outline").onclick = () => this.close();
    $("remove-photo").onclick = () => {
      const { name, outlines, corners } = this.#current;
      if ((!outlines.length && !corners.length) || confirm(`Remove ${name} and its outlines?`)) this.remove([this.#current]);
    };
  }

  get hasWork() { return this.photos.some(({ outlines, corners }) => outlines.length || corners.length); }

  async restore() {
    const outlines = new Map((await this.#outlines.all()).map((record) => [record.id, record]));
    for (const record of await this.#files.all()) this.#insert({ ...record, ...outlines.get(record.id) });
    this.#turnTo(this.photos[0]);
  }

  // Returns a line for each file that could not be used.
  add(files) {
    let first;
    return takeEach(files, async ([name, file]) => {
      if (!isPhoto([name, file])) throw new Error("is not a photo.");
      if (this.photos.length >= limits.photos) throw new Error(`is over the limit of ${limits.photos} photos.`);
      const view = await (await upload("view", [[name, file]])).blob();
      // Ids sort in the order in which the photos came.
      const record = { id: Date.now() + Math.random(), name, file, view };
      await this.#files.put(record);
      const photo = this.#insert(record);
      if (!first) this.#turnTo((first = photo));
      this.#show();
    });
  }

  #insert(record) {
    const photo = { outlines: [], corners: [], ...record, url: URL.createObjectURL(record.view) };
    const thumbnail = element("img", { src: photo.url, alt: photo.name });
    photo.button = element("button", { title: photo.name, onclick: () => this.#turnTo(photo) }, thumbnail);
    this.photos.push(photo);
    $("photos").append(photo.button);
    return photo;
  }

  remove(photos) {
    const place = this.photos.indexOf(this.#current);
    for (const { id, button, url } of photos) {
      this.#files.delete(id);
      this.#outlines.delete(id);
      button.remove();
      URL.revokeObjectURL(url);
    }
    this.photos = this.photos.filter((photo) => !photos.includes(photo));
    this.#current = undefined;
    this.#turnTo(this.photos[place] ?? this.photos.at(-1));
  }

  giveTo(lesson) {
    for (const photo of this.photos) this.#store(photo, lesson);
  }

  #store(photo, lesson = null) {
    const { id, outlines, corners } = Object.assign(photo, { lesson });
    this.#outlines.put({ id, outlines, corners, lesson });
    this.#show();
  }

  // Finishes an outline. One or two corners are not one yet, and stay.
  close(photo = this.#current) {
    if (!(photo?.corners.length > 2)) return;
    const step = Math.ceil(photo.corners.length / MOST_CORNERS);
    photo.outlines.push(photo.corners.splice(0).filter((_, index) => index % step === 0));
    this.#store(photo);
  }

  undo() {
    if (!this.#current) return;
    const { corners, outlines } = this.#current;
    (corners.length ? corners : outlines).pop();
    this.#store(this.#current);
  }

  press(point) {
    const { corners } = this.#current;
    const corner = this.surface.snapped(point);
    if (this.surface.closes(corners, corner)) return this.close();
    this.#dragStart = corners.length;
    corners.push(corner);
  }

  drag(_, to) {
    if (this.#dragStart === null) return;
    const { corners } = this.#current;
    const corner = this.surface.snapped(to);
    // A click that wobbles is still one corner.
    const dragging = corners.length > this.#dragStart + 1;
    if (dragging || this.surface.distance(corners.at(-1), corner) > WOBBLE_PIXELS) corners.push(corner);
  }

  release() {
    if (this.#dragStart === null) return;
    // Only an outline that began with this drag ends with it. After clicked corners, more may follow.
    if (this.#dragStart === 0) this.close();
    this.#dragStart = null;
    this.#store(this.#current);
  }

  #abandonPress() {
    if (this.#dragStart !== null) this.#current.corners.length = this.#dragStart;
    this.#dragStart = null;
    this.hover();
  }

  hover() {
    const { outlines = [], corners = [] } = this.#current ?? {};
    const svg = $("outlines");
    const { at } = this.surface;
    const next = at && corners.length ? [this.surface.snapped(at)] : [];
    const finished = outlines.map((points) => ({ points, closed: true }));
    outline(svg, [...finished, { points: [...corners, ...next] }, ring(svg, corners[0], 6), ring(svg, at, 2)]);
    $("undo-outline").disabled = !outlines.length && !corners.length;
    $("finish-outline").disabled = corners.length < 3;
  }

  #turnTo(photo) {
    this.close();
    this.#current = photo;
    this.#dragStart = null;
    if (photo) Object.assign($("photo"), { src: photo.url, alt: photo.name });
    this.#show();
  }

  #show() {
    for (const photo of this.photos) {
      photo.button.ariaPressed = photo === this.#current;
      photo.button.classList.toggle("outlined", photo.outlines.length > 0);
    }
    this.changed();
    this.hover();
  }
}
