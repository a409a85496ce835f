// What the browser keeps over a reload. All tabs of one address share it.

import { notice } from "./notices.js";

function noRoom() {
  notice("storage", "The browser cannot keep your work, so a reload would lose it. Save the map, and finish your outlines first.");
}

// A small JSON value.
export class Stored {
  constructor(key) {
    this.key = `filit ${key}`;
  }

  read() {
    return JSON.parse(localStorage.getItem(this.key));
  }

  write(value) {
    try {
      localStorage.setItem(this.key, JSON.stringify(value));
    } catch {
      noRoom();
    }
  }

  // Calls `follow` with each value that another tab writes.
  watch(follow) {
    addEventListener("storage", ({ key, newValue }) => key === this.key && newValue && follow(this.read()));
  }
}

const answer = (request) =>
  new Promise((resolve, reject) => Object.assign(request, { onsuccess: () => resolve(request.result), onerror: () => reject(request.error) }));

// Records with an `id`, which may hold files. Each is written alone, so no tab overwrites another's.
export class Records {
  #database;

  constructor(name) {
    const opening = indexedDB.open(`filit ${name}`);
    opening.onupgradeneeded = () => opening.result.createObjectStore("records", { keyPath: "id" });
    this.#database = answer(opening);
  }

  async #run(mode, act) {
    try {
      const transaction = (await this.#database).transaction("records", mode);
      transaction.onabort = noRoom;
      const request = act(transaction.objectStore("records"));
      transaction.commit();
      return await answer(request);
    } catch {
      noRoom();
    }
  }

  async all() { return (await this.#run("readonly", (store) => store.getAll())) ?? []; }
  get(id) { return this.#run("readonly", (store) => store.get(id)); }
  put(record) { return this.#run("readwrite", (store) => store.put(record)); }
  delete(id) { return this.#run("readwrite", (store) => store.delete(id)); }
}
