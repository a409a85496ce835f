// The list of classes: choosing a brush, and sharing or forgetting an added class.

import { $, element } from "./dom.js";

const UNKNOWN = [70, 70, 70];

export class Palette {
  classes = [];
  chosen = null;
  #colours = new Map();

  constructor(actions) {
    this.actions = actions;
    $("search").oninput = () => this.#show();
    $("search").onkeydown = ({ key }) => {
      if (key === "Enter") this.chooseShown(0);
      if (key !== "Enter" && key !== "Escape") return;
      Object.assign($("search"), { value: "" }).blur();
      this.#show();
    };
  }

  // Returns whether anything differs from before.
  update(classes) {
    if (JSON.stringify(classes) === JSON.stringify(this.classes)) return false;
    this.classes = classes;
    this.#colours = new Map(classes.map(({ name, colour }) => [name.toLowerCase(), colour]));
    if (!classes.some(({ name }) => name === this.chosen)) this.chosen = (classes[1] ?? classes[0]).name;
    this.#show();
    return true;
  }

  colourOf = (name) => this.#colours.get(name.toLowerCase()) ?? UNKNOWN;

  // Added classes first, where they are easy to find, and "unlabelled" last.
  get #shown() {
    const [blank, ...rest] = this.classes, wanted = $("search").value.trim().toLowerCase();
    const ordered = [...rest.filter(({ added }) => added), ...rest.filter(({ added }) => !added), blank];
    return ordered.filter(({ name }) => name.toLowerCase().includes(wanted));
  }

  choose(name) {
    this.chosen = this.classes.find((info) => info.name.toLowerCase() === name.toLowerCase())?.name ?? this.chosen;
    for (const button of $("palette").querySelectorAll(".brush")) button.ariaPressed = button.value === this.chosen;
    $("palette").querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest", container: "nearest" });
  }

  chooseShown(place) {
    if (this.#shown[place]) this.choose(this.#shown[place].name);
  }

  #item({ name, colour, added, seen, donor, learning }, place) {
    const swatch = element("span", { className: "swatch" });
    swatch.style.background = `rgb(${colour})`;
    const untrained = !seen && name !== "unlabelled";
    const note = learning ? "learning" : untrained ? "untrained" : place < 9 && !added ? place + 1 : "";
    const brush = element(
      "button",
      { className: "brush", value: name, title: donor ? `${name}, which began as ${donor}` : name, onclick: () => this.choose(name) },
      swatch,
      element("span", { className: "name" }, name),
      element("small", { ariaHidden: true }, note),
    );
    brush.ariaPressed = name === this.chosen;
    const action = (sign, title, act) => element("button", { className: "action", title, ariaLabel: title, onclick: () => act(name) }, sign);
    const actions = [action("↓", `Download ${name} as a pack`, this.actions.pack), action("×", `Forget ${name}`, this.actions.forget)];
    return element("li", {}, brush, ...(added && !learning ? actions : []));
  }

  #show() {
    const items = this.#shown.map((info, place) => this.#item(info, place));
    $("palette").replaceChildren(...(items.length ? items : [element("li", { className: "quiet" }, "No class has that name.")]));
  }
}
