// Saying what a change did, with a way back.

import * as api from "./api.js";
import * as ui from "./ui.js";

export async function undoChanges(count = 1) {
  let reversed;
  for (let step = 0; step < count; step++) ({ reversed } = await api.change("undo"));
  ui.showToast(`Undid ${reversed}.`);
  api.events.dispatchEvent(new Event("undo"));
}

/** `count` is how many changes the action made. */
export function reportChange(text, outcome = {}, count = 1) {
  ui.showToast(text, { action: ui.renderButton("Undo", () => undoChanges(count), ".quiet") });
  ui.showNotes(outcome);
}

// A message is about the gallery as it was, and its Undo is for the last change alone.
api.events.addEventListener("change", ui.clearToasts);
