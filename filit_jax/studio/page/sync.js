// Asking the server for its state, again and again, so that the page follows lessons, other tabs and restarts.

import { get } from "./api.js";
import { notice } from "./notices.js";

const LESSON_MS = 400;
const IDLE_MS = 1500;

// Calls `apply(state, wasAway)` with each answer. Returns a function that asks at once.
export function follow(apply) {
  let timer;
  let newest = 0;
  let away = false;

  async function poll() {
    const turn = ++newest;
    clearTimeout(timer);
    const state = await get("state").then((response) => response.json()).catch((error) => error);
    // An older answer may tell of the time before a change that this page has just made.
    if (turn !== newest) return;
    timer = setTimeout(poll, state.lesson?.state === "running" ? LESSON_MS : IDLE_MS);
    const wasAway = away;
    away = state instanceof Error;
    document.body.classList.toggle("away", away);
    notice("server", away ? state.message : null);
    if (!away) apply(state, wasAway);
  }

  // Browsers slow the timers of a hidden tab.
  document.addEventListener("visibilitychange", () => document.hidden || poll());
  timer = setTimeout(poll, LESSON_MS);
  return poll;
}
