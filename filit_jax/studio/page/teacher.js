// The dialog that gathers shots, from outlined photos or from an annotation export, and starts a lesson.

import { NoAnswer, post, upload } from "./api.js";
import { $, dispatchKey, element, isTyping } from "./dom.js";
import { chooseFiles, isAnnotation, isPhoto } from "./files.js";
import { Outliner } from "./outliner.js";
import { Stored } from "./storage.js";

const inLabelFolder = ([name]) => /(^|\/)(labels|masks|annotations)\//i.test(name);

export class Teacher {
  #offer = null;
  #working = 0;
  #name = new Stored("class name");

  // `started` is called with each new lesson's id and names.
  constructor(started) {
    this.started = started;
    this.outliner = new Outliner(() => this.#show());
    $("choose-files").onclick = $("more-files").onclick = async () => this.take(await chooseFiles({ multiple: true }));
    $("choose-folder").onclick = async () => this.take(await chooseFiles({ webkitdirectory: true }));
    $("close-teacher").onclick = () => $("teacher").close();
    $("start-over").onclick = () => this.#attempt(() => this.#startOver());
    $("learn").onclick = () => this.#attempt(() => this.#learn());
    $("name").value = this.#name.read() ?? "";
    $("name").oninput = () => this.#name.write($("name").value);
    $("name").onkeydown = ({ key }) => key === "Enter" && $("learn").click();
    $("teacher").onkeydown = (event) => {
      if (isTyping(event) || $("outlining").hidden) return;
      const plain = { "+": () => $("zoom-in").click(), "=": () => $("zoom-in").click(), "-": () => $("zoom-out").click() };
      if (event.target === $("photo-stage")) plain.enter = () => this.outliner.close();
      dispatchKey(event, { plain, control: { z: () => this.outliner.undo() } });
    };
  }

  open() {
    if (!$("teacher").open) $("teacher").showModal();
    this.#show();
  }

  take(files) {
    this.open();
    return this.#attempt(async () => {
      const problems = [];
      if (files.some((file) => isAnnotation(file) || inLabelFolder(file))) {
        try {
          return await this.#offerExport(files);
        } catch (error) {
          // Photos that only lie beside a stray file can still be outlined.
          if (error instanceof NoAnswer || !files.some(isPhoto) || files.some(inLabelFolder)) throw error;
          problems.push(`No annotations were read, so outline the photos here. ${error.message}`);
        }
      }
      this.#offer = null;
      problems.unshift(...(await this.outliner.add(files)));
      $("teacher-error").textContent = problems.join("\n");
    });
  }

  async #offerExport(files) {
    const offer = await (await upload("export", files)).json();
    const rows = offer.classes.map((info) => this.#row(info));
    this.#offer = { ...offer, rows };
    $("found").textContent = `${offer.photos} ${offer.photos === 1 ? "photo" : "photos"}. Choose the classes to learn, and their names.`;
    $("offered").replaceChildren(...rows.map(({ node }) => node));
    $("warnings").textContent = offer.warnings.join("\n");
  }

  #row({ name, photos, known }) {
    const box = element("input", { type: "checkbox", checked: !known });
    const rename = element("input", { value: known ? `${name}/new` : name, maxLength: 200, ariaLabel: `The name for ${name}` });
    const label = element("label", {}, box, `${name}, in ${photos}${known ? "; the model has it" : ""}`);
    return { name, box, rename, node: element("div", { className: "row" }, label, rename) };
  }

  async #learn() {
    const lesson = await (this.#offer ? this.#learnExport() : this.#learnOutlines());
    this.#offer = null;
    $("teacher").close();
    this.started(lesson);
  }

  async #learnExport() {
    const chosen = this.#offer.rows.filter(({ box }) => box.checked).map(({ name, rename }) => [name, rename.value]);
    if (!chosen.length) throw new Error("Choose at least one class.");
    const id = await (await post("teach", { token: this.#offer.token, classes: Object.fromEntries(chosen) })).json();
    return { id, names: chosen.map(([, name]) => name) };
  }

  async #learnOutlines() {
    for (const photo of this.outliner.photos) this.outliner.close(photo);
    const photos = this.outliner.photos.filter(({ outlines }) => outlines.length);
    const name = $("name").value.trim();
    if (!photos.length) throw new Error("Outline the object in at least one photo.");
    if (!name) throw new Error("Give the class a name.");
    // Numbered, since photos from two folders can share a name.
    const files = photos.map(({ file }, index) => [`${index + 1}/${file.name}`, file]);
    const outlines = JSON.stringify(photos.map((photo) => photo.outlines));
    const id = await (await upload("photos", files, { name, outlines })).json();
    this.outliner.giveTo(id);
    return { id, names: [name] };
  }

  // The outlines go only when their own lesson is done, and only if they are still as it got them.
  learned(id) {
    const { photos } = this.outliner;
    if (photos.length && photos.every(({ lesson }) => lesson === id) && !$("teacher").open) this.#clearOutlines();
  }

  #startOver() {
    if (this.#offer) this.#offer = null;
    else if (!this.outliner.hasWork || confirm("Remove all of these photos and their outlines?")) this.#clearOutlines();
  }

  #clearOutlines() {
    this.outliner.remove(this.outliner.photos);
    this.#name.write(($("name").value = ""));
  }

  async #attempt(action) {
    $("teacher-error").textContent = "";
    this.#working++;
    this.#show();
    try {
      await action();
    } catch (error) {
      $("teacher-error").textContent = error.message;
    }
    this.#working--;
    this.#show();
  }

  #show() {
    const view = this.#offer ? "choosing" : this.outliner.photos.length ? "outlining" : "drop";
    for (const id of ["drop", "outlining", "choosing"]) $(id).hidden = id !== view;
    $("learn").disabled = $("start-over").disabled = this.#working > 0 || view === "drop";
    $("learn").textContent = this.#working ? "Reading…" : "Learn";
  }
}
