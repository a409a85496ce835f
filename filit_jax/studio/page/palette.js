// The list of classes: choosing a brush, and sharing or forgetting an added class.

import { $, element } from "./dom.js";

const UNKNOWN = [70, 70, 70];
// By row. Far enough apart that a class which is added stands out from those around it.
const COLOURS =
  "000000 8ecaf5 c98f65 ffd84d 5d6679 b9c0cc 3f9b5a e5484d 7a5230 2f55c8 ff9330 f7a8d0 " +
  "b44be0 19c2b0 b5e03a 8c1d4f f5eedc 0d5c63 9d8df1 8a8a1c ff3fa4 a8f0cf 3b1f78 ffc7a1";

function colourOfRow(row) {
  const hex = COLOURS.split(" ")[row];
  if (hex) return [0, 2, 4].map((start) => parseInt(hex.slice(start, start + 2), 16));
  // Irrational strides keep neighbouring rows far apart.
  return [0.8192, 0.671, 0.5497].map((stride) => 40 + Math.floor(((row * stride) % 1) * 215));
}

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
    this.#colours = new Map(classes.map(({ name }, row) => [name.toLowerCase(), colourOfRow(row)]));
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

  #item({ name, added, seen, donor, learning }, place) {
    const swatch = element("span", { className: "swatch" });
    swatch.style.background = `rgb(${this.colourOf(name)})`;
    const untrained = !seen && name !== "unlabelled";
    const note = learning ? "learning" : untrained ? "untrained" : place < 9 ? place + 1 : "";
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
