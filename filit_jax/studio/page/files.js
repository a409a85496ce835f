// Files into and out of the page. A file travels as a pair of its relative name and itself.

import { limits } from "./api.js";
import { element } from "./dom.js";

export const isPack = ([name]) => /\.safetensors$/i.test(name);
export const isPhoto = ([name, file]) =>
  file.type.startsWith("image/") || limits.photo_suffixes.some((suffix) => name.toLowerCase().endsWith(suffix));
export const isAnnotation = ([name]) => /\.(zip|json|txt|csv|xml|ya?ml)$/i.test(name);
const isVisible = ([name]) => !/(^|\/)(\.|thumbs\.db$|desktop\.ini$)/i.test(name);

export function chooseFiles(properties) {
  return new Promise((resolve) => {
    const input = element("input", { type: "file", ...properties });
    input.onchange = () => resolve([...input.files].map((file) => [file.webkitRelativePath || file.name, file]).filter(isVisible));
    input.click();
  });
}

// Returns all that was dropped, going into folders.
export async function droppedFiles(transfer) {
  async function walk(entry) {
    if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((...ends) => entry.file(...ends))]];
    const reader = entry.createReader();
    const found = [];
    for (let batch; (batch = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
      for (const child of batch) found.push(...(await walk(child)));
    }
    return found;
  }
  const items = [...transfer.items].filter((item) => item.kind === "file");
  const found = items.map((item) => {
    const entry = item.webkitGetAsEntry();
    const file = item.getAsFile();
    return entry ? walk(entry) : [[file.name, file]];
  });
  return (await Promise.all(found)).flat().filter(isVisible);
}

// Calls `take` on every file, whatever becomes of the others. Returns a line for each that failed.
export async function takeEach(files, take) {
  const problems = [];
  for (const file of files) {
    try {
      await take(file);
    } catch ({ message }) {
      problems.push(message.startsWith(file[0]) ? message : `${file[0]}: ${message}`);
    }
  }
  return problems;
}

export async function download(response, name) {
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
