// Small helpers over the document. Text only ever enters it as text.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

let toastTimer;
export function toast(text, bad = false) {
  Object.assign($("toast"), { textContent: text, hidden: false, className: bad ? "bad" : "" });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), bad ? 9000 : 5000);
}

export function chooseFiles(properties) {
  return new Promise((resolve) => {
    const input = element("input", { type: "file", ...properties });
    input.onchange = () => resolve([...input.files].map((file) => [file.webkitRelativePath || file.name, file]));
    input.click();
  });
}

// Returns [relative name, file] for all that was dropped, going into folders.
export async function droppedFiles(transfer) {
  async function walk(entry) {
    if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((...ends) => entry.file(...ends))]];
    const reader = entry.createReader(), found = [];
    for (let batch; (batch = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
      for (const child of batch) found.push(...(await walk(child)));
    }
    return found;
  }
  const items = [...transfer.items].filter((item) => item.kind === "file");
  const found = items.map((item) => {
    const entry = item.webkitGetAsEntry(), file = item.getAsFile();
    return entry ? walk(entry) : [[file.name, file]];
  });
  return (await Promise.all(found)).flat();
}

export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Where a pointer is on a canvas, as shares of its width and height.
export function shares(event, canvas) {
  const box = canvas.getBoundingClientRect();
  return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
}

export function trace(context, points) {
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x * context.canvas.width, y * context.canvas.height);
}

// Whether two such points are within a fingertip of each other on the screen.
export function near(a, b, canvas) {
  const box = canvas.getBoundingClientRect();
  return Math.hypot((a[0] - b[0]) * box.width, (a[1] - b[1]) * box.height) < 12;
}
