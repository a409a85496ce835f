// Joins the parts of the page, and keeps it in step with the server and with the browser's storage.

import { get, limits, post, upload } from "./api.js";
import { Backdrops } from "./backdrops.js";
import { $, dispatchKey, element, isTyping } from "./dom.js";
import { Drawing, UNLABELLED } from "./drawing.js";
import { Easel } from "./easel.js";
import { chooseFiles, download, droppedFiles, isAnnotation, isPack, isPhoto, takeEach } from "./files.js";
import { LessonPanel } from "./lesson.js";
import { fail, notice, toast } from "./notices.js";
import { Palette } from "./palette.js";
import { Pictures } from "./pictures.js";
import { Stored } from "./storage.js";
import { follow } from "./sync.js";
import { Teacher } from "./teacher.js";

const FIRST_SEED = 4; // A clear day, in the default model.
const STORE_MS = 300;

addEventListener("unhandledrejection", ({ reason }) => fail(reason.message));

const getJson = async (path) => (await get(path)).json();
const [first, firstLayouts] = await Promise.all([getJson("state"), getJson("layouts")]);
Object.assign(limits, first.limits);

const stored = new Stored(first.base);
const drawing = new Drawing(stored.read()?.drawing ?? Object.values(firstLayouts)[0]);
const palette = new Palette(new Stored(`swatches ${first.base}`), { pack: savePack, forget, chose: showMissing, recoloured: changed });
const backdrops = new Backdrops();
const easel = new Easel(drawing, palette, backdrops, changed);
const pictures = new Pictures(requestPicture, changed);
const lessonPanel = new LessonPanel(palette);
const teacher = new Teacher((lesson) => {
  lessonPanel.expect(lesson);
  poll();
});
await teacher.outliner.restore();
const poll = follow(apply);
let revision = first.revision;
let storeTimer = null;

// The drawing

const settings = () => ({ seed: pictures.seed, colours: Object.fromEntries(palette.colours) });

function useSettings({ seed = FIRST_SEED, colours = {} }) {
  pictures.setSeed(seed);
  palette.setColours(colours);
}

// Only the user's own changes are stored, so a tab that is merely open never overwrites another's.
function changed() {
  clearTimeout(storeTimer);
  storeTimer = setTimeout(storeChanges, STORE_MS);
  show();
}

function storeChanges() {
  if (storeTimer === null) return;
  clearTimeout(storeTimer);
  storeTimer = null;
  stored.write({ drawing: drawing.snapshot(), ...settings(), chosen: palette.chosen });
}

function followOtherTab(work) {
  drawing.remember();
  drawing.load(work.drawing);
  useSettings(work);
  show();
}

function show() {
  document.body.style.setProperty("--aspect", drawing.width / drawing.height);
  palette.onPhoto = drawing.photo !== "";
  backdrops.show(drawing.photo);
  drawing.paint($("map"), palette.swatchOf);
  easel.hover();
  showMissing();
  pictures.refresh();
}

// Classes that were painted and then cancelled or forgotten, or that came in an opened map.
const missingClasses = () => drawing.names.filter((name) => !palette.find(name) && drawing.shows(name));

function showMissing() {
  const missing = missingClasses();
  const text = `The model has no class ${missing.join(", ")}. The picture leaves out the striped part until you teach or add it.`;
  notice("missing", missing.length ? text : null, {
    "Remove it": () => easel.edit(() => drawing.lift(missing)),
    [`Make it ${palette.titleOf(palette.chosen)}`]: () => easel.edit((_, name) => drawing.replace(missing, name)),
  });
}

function requestPicture(path, seed) {
  const missing = missingClasses();
  const drawn = missing.length ? new Drawing(drawing.snapshot()) : drawing;
  if (missing.length) drawn.lift(missing);
  const work = { ...drawn.encode(), ...settings(), seed };
  return backdrops.using(work.photo, () => post(path, work));
}

function showLayouts(layouts) {
  const button = ([name, layout]) => {
    const canvas = element("canvas");
    new Drawing(layout).paint(canvas, palette.swatchOf);
    return element("button", { title: name, ariaLabel: `Start from ${name}`, onclick: () => easel.edit(() => drawing.load(layout)) }, canvas);
  };
  $("layouts").replaceChildren(...Object.entries(layouts).map(button));
}

async function openMap(files) {
  const opened = await (await upload("open", files)).json();
  const wanted = opened.settings?.photo;
  const photo = wanted && (await backdrops.find(wanted)) ? wanted : "";
  if (wanted && !photo) fail("This map was painted on a photo. Open that photo, and then the map again.");
  if (opened.settings) useSettings(opened.settings);
  easel.edit(() => drawing.load({ ...opened.drawing, photo }));
}

async function openPhoto([file]) {
  toast(`Opening ${file[0]}…`);
  const blank = await backdrops.open(file);
  easel.edit(() => drawing.load(blank));
  toast("Paint on the photo. All else in it stays as it is.");
}

// The classes

function apply(state, wasAway = false) {
  // A studio of another model has other classes, layouts and stored work.
  if (state.base !== first.base) return location.reload();
  const revised = state.revision !== revision;
  revision = state.revision;
  const differs = palette.update(state.classes);
  const improved = lessonPanel.update(state);
  if (state.lesson?.state === "done") teacher.learned(state.lesson.id);
  showUnsaved(state.classes.filter(({ unsaved }) => unsaved));
  notice("kept", state.problems.join("\n"));
  if (revised) getJson("layouts").then(showLayouts);
  if (differs || revised || wasAway) show();
  else if (improved.some((name) => drawing.shows(name))) pictures.refresh();
}

function showUnsaved(unsaved) {
  const names = unsaved.map(({ name }) => name);
  const text = `${names.join(", ")} could not be saved, and will be lost when the studio stops. ${unsaved[0]?.unsaved}`;
  notice("unsaved", names.length ? text : null, Object.fromEntries(names.map((name) => [`Download ${name}`, () => savePack(name)])));
}

async function savePack(name) {
  await download(await get(`pack?name=${encodeURIComponent(name)}`), `${name}.safetensors`);
}

async function saveModel() {
  await download(await get("model"), "model.safetensors");
  const learning = palette.classes.filter((info) => info.learning).map(({ name }) => name);
  if (learning.length) fail(`The downloaded model lacks ${learning.join(", ")}, which is still being learned.`);
}

async function forget(name) {
  const inFile = palette.find(name).in_file ? " The model's own file is not changed, and still has it." : "";
  if (!confirm(`Forget "${name}"? This erases what was learned, and the pack that the studio keeps of it.${inFile}`)) return;
  const traces = await (await post("forget", { name })).json();
  if (palette.colours.delete(name)) changed();
  await poll();
  toast(`Forgot ${name}.${traces.length ? ` Kept, though they may carry a trace of it: ${traces.join(", ")}.` : ""}`);
}

async function addPacks(files) {
  const added = [];
  const problems = await takeEach(files, async (file) => added.push(...(await (await upload("add", [file])).json())));
  await poll();
  if (problems.length) fail(problems.join("\n"));
  if (!added.length) return;
  palette.choose(added[0]);
  toast(`Added ${added.join(", ")}.`);
}

// Buttons, keys and dropped files

const clicks = {
  undo: () => easel.undo(),
  redo: () => easel.redo(),
  clear: () => easel.edit((_, name) => drawing.clear(drawing.photo ? UNLABELLED : name)),
  open: async () => openMap(await chooseFiles({ multiple: true })),
  "open-photo": async () => openPhoto(await chooseFiles({ accept: ["image/*", ...limits.photo_suffixes].join() })),
  "save-map": async () => download(await post("map", { ...drawing.encode(), ...settings() }), "drawing.zip"),
  "save-picture": async ({ seed } = pictures) => download(await requestPicture("picture", seed), `picture-seed-${seed}.png`),
  "save-model": saveModel,
  "add-pack": async () => addPacks(await chooseFiles({ multiple: true, accept: ".safetensors" })),
  teach: () => teacher.open(),
  cancel: () => post("cancel").then(poll),
  help: () => $("shortcuts").showModal(),
};
for (const [id, action] of Object.entries(clicks)) $(id).onclick = () => action();
$("menu").onclick = () => $("menu").togglePopover(false);

const keys = {
  plain: {
    b: () => easel.use("brush"),
    f: () => easel.use("fill"),
    p: () => easel.use("polygon"),
    i: () => easel.use("pick"),
    m: () => $("stage").focus(),
    "[": () => easel.resize(-2),
    "]": () => easel.resize(2),
    "/": () => $("search").focus(),
    "?": clicks.help,
    r: () => $("shuffle").click(),
    t: clicks.teach,
    ...Object.fromEntries([..."123456789"].map((digit) => [digit, () => palette.chooseShown(digit - 1)])),
  },
  control: { z: clicks.undo, y: clicks.redo, o: clicks.open, s: clicks["save-map"] },
  controlShift: { z: clicks.redo, s: clicks["save-picture"] },
};
const polygonKeys = { enter: () => easel.closePolygon(), escape: () => easel.dropPolygon(), backspace: clicks.undo };
addEventListener("keydown", (event) => {
  if (isTyping(event) || document.querySelector("dialog[open]")) return;
  dispatchKey(event, easel.hasPolygon ? { ...keys, plain: { ...keys.plain, ...polygonKeys } } : keys);
});

addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", async (event) => {
  event.preventDefault();
  const onMap = event.target.closest("#stage, #result");
  const files = await droppedFiles(event.dataTransfer);
  const others = files.filter((file) => !isPack(file));
  if (files.some(isPack)) await addPacks(files.filter(isPack));
  if (!others.length) return;
  // A label map comes as one file, or as two with its class list.
  if (onMap && others.length <= 2 && others.some(isAnnotation)) await openMap(others);
  else if (onMap && others.length === 1 && isPhoto(others[0])) await openPhoto(others);
  else await teacher.take(others);
});
addEventListener("pagehide", storeChanges);
addEventListener("blur", storeChanges);
stored.watch(followOtherTab);

palette.chosen = stored.read()?.chosen;
palette.update(first.classes);
useSettings(stored.read() ?? {});
showLayouts(firstLayouts);
apply(first);
show();
