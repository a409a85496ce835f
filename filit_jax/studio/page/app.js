// Joins the parts of the page, and keeps it in step with the server and with the browser's storage.

import { get, limits, post, upload } from "./api.js";
import { $, chooseFiles, download, droppedFiles, element, toast } from "./dom.js";
import { Drawing } from "./drawing.js";
import { Easel } from "./easel.js";
import { Palette } from "./palette.js";
import { Pictures } from "./pictures.js";
import { Teacher } from "./teacher.js";

const POLL_MS = 700;

addEventListener("unhandledrejection", ({ reason }) => toast(reason.message, true));

const [first, layouts] = await Promise.all(["state", "layouts"].map(async (path) => (await get(path)).json()));
const storageKey = `filit ${first.base}`, stored = JSON.parse(localStorage.getItem(storageKey));
const drawing = new Drawing(stored?.drawing ?? Object.values(layouts)[0]);
const palette = new Palette({ pack: savePack, forget });
const easel = new Easel(drawing, palette, changed);
const pictures = new Pictures(drawing, chooseSeed);
const teacher = new Teacher(poll);
let lesson = null, pollTimer, storeTimer;

function store() {
  try {
    localStorage.setItem(storageKey, JSON.stringify({ drawing: drawing.encode(), seed: pictures.seed, chosen: palette.chosen }));
  } catch {
    toast("The browser has no room to keep this drawing. Save the map before you reload.", true);
  }
}

function changed() {
  document.body.style.setProperty("--aspect", drawing.width / drawing.height);
  drawing.paint($("map"), palette.colourOf);
  $("undo").disabled = !drawing.canUndo;
  $("redo").disabled = !drawing.canRedo;
  pictures.refresh();
  clearTimeout(storeTimer);
  storeTimer = setTimeout(store, 300);
}

function chooseSeed(seed) {
  $("seed").value = seed;
  changed();
}

function showLesson({ names, step, steps, seconds_left }) {
  const left = seconds_left > 90 ? `${Math.round(seconds_left / 60)} min` : `${Math.round(seconds_left)} s`;
  $("lesson-title").textContent = `Learning ${names.join(", ")}`;
  $("lesson-note").textContent = seconds_left === null ? "Getting ready…" : `${left} left`;
  if (step) $("lesson-bar").value = step / steps;
  else $("lesson-bar").removeAttribute("value");
}

async function showPreview() {
  const response = await get("preview"), image = $("lesson-preview");
  if (response.status === 204) return;
  URL.revokeObjectURL(image.src);
  Object.assign(image, { src: URL.createObjectURL(await response.blob()), hidden: false });
}

function apply(state) {
  const before = lesson, running = state.lesson?.state === "running", differs = palette.update(state.classes);
  lesson = state.lesson;
  $("lesson").hidden = !running;
  $("teach").hidden = running;
  clearTimeout(pollTimer);
  if (running) {
    const moved = differs || lesson.step !== before?.step;
    showLesson(lesson);
    if (moved) showPreview();
    if (moved && lesson.names.some((name) => drawing.names.includes(name))) pictures.refresh();
    pollTimer = setTimeout(poll, POLL_MS);
  } else {
    $("lesson-preview").hidden = true;
  }
  if (before?.state === "running" && lesson?.state === "done") {
    palette.choose(lesson.names[0]);
    teacher.finished();
    toast(`Learned ${lesson.names.join(", ")}. ${lesson.message}`);
  }
  if (before?.state === "running" && lesson?.state === "failed") toast(lesson.message, true);
  if (differs) changed();
}

async function poll() {
  // A short lesson can be over before the first answer, and must still be announced.
  lesson = lesson?.state === "running" ? lesson : { state: "running" };
  apply(await (await get("state")).json());
}

async function savePack(name) {
  download(await (await get(`pack?name=${encodeURIComponent(name)}`)).blob(), `${name}.safetensors`);
}

async function forget(name) {
  if (!confirm(`Forget "${name}"? This erases what was learned, and any pack that this studio saved of it.`)) return;
  const traces = await (await post("forget", { name })).json();
  await poll();
  toast(`Forgot ${name}.${traces.length ? ` Kept, though they may carry a trace of it: ${traces.join(", ")}.` : ""}`);
}

async function addPacks(files) {
  for (const file of files) {
    const names = await (await upload("add", [file])).json();
    await poll();
    palette.choose(names[0]);
    toast(`Added ${names.join(", ")}.`);
  }
}

async function openMap(files) {
  const opened = await (await upload("open", files)).json();
  easel.edit(() => drawing.load(opened));
}

const clicks = {
  undo: () => (drawing.undo(), changed()),
  redo: () => (drawing.redo(), changed()),
  clear: () => easel.edit((_, name) => drawing.clear(name)),
  shuffle: () => chooseSeed(Math.floor(Math.random() * 10_000)),
  open: async () => openMap(await chooseFiles({ multiple: true })),
  "save-map": async () => download(await (await post("map", drawing.encode())).blob(), "drawing.zip"),
  "save-picture": async () => download(await (await post(`picture?seed=${pictures.seed}`, drawing.encode())).blob(), "picture.png"),
  "save-model": async () => download(await (await get("model")).blob(), "model.safetensors"),
  "add-pack": async () => addPacks(await chooseFiles({ multiple: true, accept: ".safetensors" })),
  teach: () => teacher.open(),
  cancel: async () => (await post("cancel"), poll()),
  help: () => $("shortcuts").showModal(),
};
for (const [id, action] of Object.entries(clicks)) $(id).onclick = action;
$("seed").oninput = changed;

const plainKeys = {
  b: () => easel.use("brush"),
  f: () => easel.use("fill"),
  p: () => easel.use("polygon"),
  i: () => easel.use("pick"),
  "[": () => easel.resize(-2),
  "]": () => easel.resize(2),
  "/": () => $("search").focus(),
  "?": clicks.help,
  r: clicks.shuffle,
  t: clicks.teach,
  escape: () => easel.dropPolygon(),
  ...Object.fromEntries([..."123456789"].map((digit) => [digit, () => palette.chooseShown(digit - 1)])),
};
const controlKeys = { z: clicks.undo, y: clicks.redo, o: clicks.open, s: clicks["save-map"] };
const shiftedKeys = { z: clicks.redo, s: clicks["save-picture"] };
addEventListener("keydown", (event) => {
  if (event.target.matches("input:not([type=range])") || document.querySelector("dialog[open]")) return;
  const key = event.key.toLowerCase(), control = (event.ctrlKey || event.metaKey) && !event.altKey;
  const keys = !control ? plainKeys : event.shiftKey ? shiftedKeys : controlKeys;
  const action = key === "enter" && easel.hasPolygon ? () => easel.closePolygon() : keys[key];
  if (!action) return;
  event.preventDefault();
  action();
});

addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", async (event) => {
  event.preventDefault();
  const files = await droppedFiles(event.dataTransfer);
  if (!files.length) return;
  if (files.every(([name]) => name.endsWith(".safetensors"))) return addPacks(files);
  return event.target.closest("#left") && files.some(([name]) => /\.(zip|txt|json)$/i.test(name)) ? openMap(files) : teacher.take(files);
});
addEventListener("pagehide", store);

limits.upload = first.upload_limit;
$("seed").value = stored?.seed ?? 0;
palette.chosen = stored?.chosen;
apply(first);
for (const [name, layout] of Object.entries(layouts)) {
  const canvas = element("canvas"), onclick = () => easel.edit(() => drawing.load(layout));
  new Drawing(layout).paint(canvas, palette.colourOf);
  $("layouts").append(element("button", { title: name, ariaLabel: `Start from ${name}`, onclick }, canvas));
}
