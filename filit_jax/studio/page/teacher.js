// The dialog that gathers shots, from outlined photos or from an annotation export, and starts a lesson.

import { post, upload } from "./api.js";
import { $, chooseFiles, element } from "./dom.js";
import { Outliner } from "./outliner.js";

const hidden = (name) => /(^|\/)(\.|thumbs\.db$|desktop\.ini$)/i.test(name);
const isExport = (files) => files.some(([name]) => /\.(zip|json|txt|csv|xml)$|(^|\/)(labels|masks|annotations)\//i.test(name));

export class Teacher {
  #offer = null;
  #working = false;

  constructor(started) {
    this.started = started;
    this.outliner = new Outliner(() => this.#show());
    $("choose-files").onclick = $("more-files").onclick = async () => this.take(await chooseFiles({ multiple: true }));
    $("choose-folder").onclick = async () => this.take(await chooseFiles({ webkitdirectory: true }));
    $("close-teacher").onclick = () => $("teacher").close();
    $("start-over").onclick = () => this.#attempt(() => this.#reset());
    $("learn").onclick = () => this.#attempt(() => this.#learn());
    $("name").onkeydown = ({ key }) => key === "Enter" && $("learn").click();
  }

  open() {
    if (!$("teacher").open) $("teacher").showModal();
    this.#show();
  }

  take(dropped) {
    const files = dropped.filter(([name]) => !hidden(name));
    this.open();
    return this.#attempt(async () => {
      if (!isExport(files)) {
        this.#offer = null;
        return this.outliner.add(files);
      }
      const offer = await (await upload("export", files)).json();
      const rows = offer.classes.map((info) => this.#row(info));
      this.#offer = { ...offer, rows };
      $("found").textContent = `${offer.photos} photos. Choose the classes to learn, and their names.`;
      $("offered").replaceChildren(...rows.map(({ node }) => node));
    });
  }

  #row({ name, photos, known }) {
    const box = element("input", { type: "checkbox", checked: !known });
    const rename = element("input", { value: known ? `${name}/new` : name, maxLength: 200, ariaLabel: `The name for ${name}` });
    const label = element("label", {}, box, `${name}, in ${photos}${known ? "; the model has it" : ""}`);
    return { name, box, rename, node: element("div", { className: "row" }, label, rename) };
  }

  async #learn() {
    if (this.#offer) {
      const chosen = this.#offer.rows.filter(({ box }) => box.checked).map(({ name, rename }) => [name, rename.value]);
      if (!chosen.length) throw new Error("Choose at least one class.");
      await post("teach", { token: this.#offer.token, classes: Object.fromEntries(chosen) });
    } else {
      this.outliner.close();
      const photos = this.outliner.photos.filter(({ outlines }) => outlines.length), name = $("name").value.trim();
      if (!photos.length) throw new Error("Outline the object in at least one photo.");
      if (!name) throw new Error("Give the class a name.");
      // Numbered, since photos from two folders can share a name.
      const files = photos.map(({ file }, index) => [`${index + 1}/${file.name}`, file]);
      await upload("photos", files, { name, outlines: JSON.stringify(photos.map(({ outlines }) => outlines)) });
    }
    this.#offer = null;
    $("teacher").close();
    this.started();
  }

  // The outlines stay until a lesson is done, so that one which fails or is cancelled loses no work.
  finished() {
    if (!$("teacher").open) this.#reset();
  }

  #reset() {
    this.#offer = null;
    this.outliner.clear();
    $("name").value = "";
  }

  async #attempt(action) {
    $("teacher-error").textContent = "";
    this.#working = true;
    this.#show();
    try {
      await action();
    } catch (error) {
      $("teacher-error").textContent = error.message;
    }
    this.#working = false;
    this.#show();
  }

  #show() {
    const view = this.#offer ? "choosing" : this.outliner.photos.length ? "outlining" : "drop";
    for (const id of ["drop", "outlining", "choosing"]) $(id).hidden = id !== view;
    $("learn").disabled = $("start-over").disabled = this.#working || view === "drop";
    $("learn").textContent = this.#working ? "Reading…" : "Learn";
  }
}
