// Requests to the studio's server. A refusal is thrown as an Error with the server's message and status.

// The server's limits, from its first answer.
export const limits = {};

export class NoAnswer extends Error {
  message = "The studio does not answer. Start it again, and this page will go on by itself.";
}

async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new NoAnswer();
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: `The server failed (${response.status}).` }));
  throw Object.assign(new Error(detail), { status: response.status });
}

export const get = (path) => request(path);

export const post = (path, content = {}) =>
  request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(content) });

// `files` are pairs of a relative name and a file.
export async function upload(path, files, fields = {}) {
  // The server would hang up part-way, which a browser reports as no answer at all.
  if (files.reduce((sum, [, file]) => sum + file.size, 0) > limits.bytes) {
    throw new Error(`That is over the limit of ${limits.bytes / 2 ** 20} MiB.`);
  }
  if (files.length > limits.files) throw new Error(`That is over the limit of ${limits.files} files. Drop them as one zip.`);
  const body = new FormData();
  for (const [name, file] of files) body.append("files", file, name);
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  return request(path, { method: "POST", body });
}
