// Requests to the studio's server. A refusal is thrown as an Error with the server's message.

export const limits = { upload: Infinity };

async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("The studio's server does not answer. Is `filit paint` still running?");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: `The server failed (${response.status}).` }));
  throw new Error(detail);
}

export const get = (path) => request(path);

export const post = (path, content = {}) =>
  request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(content) });

export function upload(path, files, fields = {}) {
  // The server would hang up part-way, which a browser reports as no answer at all.
  if (files.reduce((sum, [, file]) => sum + file.size, 0) > limits.upload) {
    throw new Error(`That is over the limit of ${limits.upload / 2 ** 20} MiB.`);
  }
  const body = new FormData();
  for (const [name, file] of files) body.append("files", file, name);
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  return request(path, { method: "POST", body });
}
