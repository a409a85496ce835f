// Small helpers over the document. Text only ever enters it as text.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const isTyping = (event) => event.target.matches("input:not([type=range], [type=color], [type=checkbox])");

// Runs the action that one of the tables has for a key, if there is one.
export function dispatchKey(event, { plain = {}, control = {}, controlShift = {} }) {
  const withControl = (event.ctrlKey || event.metaKey) && !event.altKey;
  const actions = !withControl ? plain : event.shiftKey ? controlShift : control;
  const action = actions[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
}
