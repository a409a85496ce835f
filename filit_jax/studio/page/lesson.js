// Following a lesson: its progress while it runs, and how it ended.

import { get } from "./api.js";
import { $ } from "./dom.js";
import { fail, toast } from "./notices.js";

export class LessonPanel {
  #running = null;
  #brushGiven = false;
  #previewed = null;
  #previewing = false;

  constructor(palette) {
    this.palette = palette;
  }

  // A short lesson can be over before the page next asks, and must still be announced.
  expect(lesson) {
    this.#running = lesson;
    this.#brushGiven = false;
  }

  // Returns the names of the classes that have learned more since the last call.
  update({ lesson, keep }) {
    const before = this.#running;
    const same = before !== null && before.id === lesson?.id;
    if (same && !this.#brushGiven && this.palette.find(lesson.names[0])) {
      this.#brushGiven = true;
      this.palette.choose(lesson.names[0]);
    }
    if (before && !(same && lesson.state === "running")) this.#announce(same ? lesson : before, keep);
    this.#running = lesson?.state === "running" ? lesson : null;
    $("lesson").hidden = !this.#running;
    $("teach").hidden = !!this.#running;
    if (!this.#running || !same) $("lesson-preview").hidden = true;
    if (!this.#running) return [];
    this.#showProgress(lesson);
    this.#showPreview(lesson);
    return lesson.step === before?.step ? [] : lesson.names;
  }

  #announce({ names, state, message }, keep) {
    const learned = names.map((name) => this.palette.find(name));
    const listed = names.join(", ");
    if (state === "failed") fail(`${listed} could not be learned. ${message}`);
    else if (state === "cancelled") toast(`Stopped learning ${listed}.`);
    else if (!learned.every(Boolean)) fail(`The lesson ended before ${listed} was learned. Teach it again.`);
    // A class that was not saved has a notice instead.
    else if (!learned.some(({ unsaved }) => unsaved)) toast(`Learned ${listed}, and saved it in ${keep}.`);
  }

  #showProgress({ names, step, steps, seconds_left }) {
    const left = seconds_left > 90 ? `${Math.round(seconds_left / 60)} min` : `${Math.round(seconds_left)} s`;
    const starting = this.palette.find(names[0]) ? "Try it now" : "Getting ready…";
    $("lesson-title").textContent = `Learning ${names.join(", ")}`;
    $("lesson-note").textContent = seconds_left === null ? starting : `${left} left`;
    if (step) $("lesson-bar").value = step / steps;
    else $("lesson-bar").removeAttribute("value");
  }

  async #showPreview({ id, step }) {
    const moment = `${id} ${step}`;
    if (this.#previewing || moment === this.#previewed) return;
    this.#previewing = true;
    // The next poll asks again, and says so if the server has gone.
    const blob = await get("preview").then((response) => response.blob()).catch(() => null);
    this.#previewing = false;
    if (!blob?.size || this.#running?.id !== id) return;
    this.#previewed = moment;
    URL.revokeObjectURL($("lesson-preview").src);
    Object.assign($("lesson-preview"), { src: URL.createObjectURL(blob), hidden: false });
  }
}
