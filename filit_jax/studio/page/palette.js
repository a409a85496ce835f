// The list of classes: choosing a brush and its colour in the picture, and sharing or forgetting an added class.

import { $, element } from "./dom.js";
import { UNLABELLED } from "./drawing.js";
import { swatchesFor } from "./swatches.js";

// Near enough to the server's `class_key`, which also folds letters such as ß.
const keyOf = (name) => name.toUpperCase().toLowerCase();

export class Palette {
  classes = [];
  chosen = null;
  colours = new Map(); // "#rrggbb" by name, for the classes whose colour in the picture was chosen.
  #onPhoto = false;
  #byKey = new Map();
  #swatches = new Map();

  // `actions` has pack(name), forget(name), chose() and recoloured(). `stored` keeps the swatches.
  constructor(stored, actions) {
    Object.assign(this, { stored, actions });
    $("search").oninput = () => this.#show();
    $("search").onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== "Escape") return;
      if (event.key === "Enter") this.chooseShown(0);
      event.stopPropagation();
      $("search").value = "";
      $("stage").focus();
      this.#show();
    };
    $("colour").oninput = () => this.#recolour($("colour").value);
    $("any-colour").onclick = () => this.#recolour(null);
  }

  // Returns whether anything differs from before.
  update(classes) {
    if (JSON.stringify(classes) === JSON.stringify(this.classes)) return false;
    this.classes = classes;
    this.#byKey = new Map(classes.map((info) => [keyOf(info.name), info]));
    this.#swatches = swatchesFor(this.#byKey, new Map(this.stored.read() ?? this.#swatches));
    this.stored.write([...this.#swatches]);
    this.chosen = (this.find(this.chosen ?? "") ?? this.#ordered[0]).name;
    this.#show();
    return true;
  }

  find(name) { return this.#byKey.get(keyOf(name)); }

  swatchOf = (name) => this.#swatches.get(keyOf(name));

  titleOf(name) { return this.#onPhoto && name === UNLABELLED ? "photo (eraser)" : name; }

  set onPhoto(value) {
    if (value === this.#onPhoto) return;
    this.#onPhoto = value;
    this.#show();
  }

  setColours(colours) {
    this.colours = new Map(Object.entries(colours));
    this.#showChoices();
  }

  #recolour(colour) {
    if (colour) this.colours.set(this.chosen, colour);
    else this.colours.delete(this.chosen);
    this.#showChoices();
    this.actions.recoloured();
  }

  // Added classes first, then the commonest. "unlabelled" is last, but on a photo it is the eraser.
  get #ordered() {
    const [blank, ...rest] = this.classes;
    rest.sort((a, b) => b.added - a.added || b.area - a.area);
    return this.#onPhoto ? [blank, ...rest] : [...rest, blank];
  }

  get #shown() {
    const wanted = keyOf($("search").value.trim());
    return this.#ordered.filter(({ name }) => keyOf(this.titleOf(name)).includes(wanted));
  }

  choose(name) {
    this.chosen = this.find(name)?.name ?? this.chosen;
    this.#showChoices();
    $("palette").querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest", inline: "nearest", container: "nearest" });
    this.actions.chose();
  }

  chooseShown(place) {
    if (this.#shown[place]) this.choose(this.#shown[place].name);
  }

  #item({ name, added, seen, donor, learning, unsaved }, place) {
    const swatch = element("span", { className: "swatch" });
    swatch.style.background = `rgb(${this.swatchOf(name)})`;
    const untrained = !seen && name !== UNLABELLED;
    const status = learning ? "learning" : unsaved ? "not saved" : untrained ? "untrained" : "";
    const brush = element(
      "button",
      { className: "brush", value: name, title: donor ? `${name}, which began as ${donor}` : name, onclick: () => this.choose(name) },
      swatch,
      element("span", { className: "name" }, this.titleOf(name)),
      element("span", { className: "tint", title: "Its colour in the picture" }),
      status ? element("small", {}, status) : element("small", { className: "key", ariaHidden: true }, place < 9 ? place + 1 : ""),
    );
    const action = (sign, title, act) => element("button", { className: "action", title, ariaLabel: title, onclick: () => act(name) }, sign);
    const actions = [action("↓", `Download ${name} as a pack`, this.actions.pack), action("×", `Forget ${name}`, this.actions.forget)];
    return element("li", {}, brush, ...(added && !learning ? actions : []));
  }

  #show() {
    const items = this.#shown.map((info, place) => this.#item(info, place));
    $("palette").replaceChildren(...(items.length ? items : [element("li", { className: "quiet" }, "No class has that name.")]));
    this.#showChoices();
  }

  #showChoices() {
    for (const button of $("palette").querySelectorAll(".brush")) {
      const tint = button.querySelector(".tint");
      button.ariaPressed = button.value === this.chosen;
      tint.hidden = !this.colours.has(button.value);
      tint.style.background = this.colours.get(button.value) ?? "";
    }
    const usual = this.find(this.chosen)?.usual_colour;
    const colour = this.colours.get(this.chosen);
    $("colouring").hidden = !usual;
    $("colour").disabled = this.chosen === UNLABELLED;
    $("colour").value = colour ?? usual ?? "#000000";
    $("colour").ariaLabel = $("colour").title = `The colour of ${this.chosen} in the picture`;
    $("any-colour").ariaPressed = !colour;
  }
}
