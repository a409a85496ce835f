// Telling the user. Good news is a toast, which goes by itself. Bad news is a notice, which stays.

import { $, element } from "./dom.js";

const TOAST_MS = 5000;
const notices = new Map();
let toastTimer;

export function toast(text) {
  Object.assign($("toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), TOAST_MS);
}

// Shows one notice for `subject`, or removes it if there is no `text`. `actions` maps labels to functions.
// A notice that was dismissed comes back only once it has changed.
export function notice(subject, text, actions = {}) {
  const content = JSON.stringify([text, Object.keys(actions)]);
  if (notices.get(subject)?.content === content) return;
  notices.get(subject)?.node.remove();
  notices.delete(subject);
  if (!text) return;
  const buttons = Object.entries(actions).map(([label, onclick]) => element("button", { onclick }, label));
  const dismiss = element("button", { className: "bare", ariaLabel: "Dismiss", onclick: () => node.remove() }, "×");
  const node = element("div", { className: "notice row", role: "alert" }, element("p", {}, text), ...buttons, dismiss);
  notices.set(subject, { content, node });
  $("notices").append(node);
}

// Says why something that the user asked for has failed.
export function fail(text) {
  $("toast").hidden = true;
  notice(text, null);
  notice(text, text);
}
