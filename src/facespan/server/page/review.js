// Doubtful faces and merges, one at a time, for a yes or a no.

import * as api from "./api.js";
import { findPerson } from "./names.js";
import * as ui from "./ui.js";
import { undoChanges } from "./undo.js";
import { openViewer } from "./viewer.js";

const { h, formatCount } = ui;
const MAX_PICTURED = 8;

export async function renderReview(screen) {
  const questions = await api.get("library/suggestions");
  const card = h("section.card.question", { tabIndex: -1 });
  /** The index of each question that was answered, the latest last. */
  const answered = [];
  let index = 0;
  // A redraw would bring back the questions that were skipped.
  screen.isAutoRefreshed = false;
  screen.onUndo = () => (answered.length ? showQuestion(answered.pop()) : screen.refresh());

  async function answer(isYes) {
    const { faces, name, is_recognized: isRecognized } = questions[index];
    if (isYes) ui.showNotes(await api.change("name", { face: faces, name }));
    else if (isRecognized) await api.change("reject", { faces });
    else await api.change("deny", { faces, name });
    answered.push(index);
    showQuestion(index + 1);
  }

  const actions = {
    y: ui.renderButton("Yes (Y)", () => answer(true), ".primary"),
    n: ui.renderButton("No (N)", () => answer(false)),
    s: ui.renderButton("Skip (S)", () => showQuestion(index + 1), ".quiet"),
    u: ui.renderButton("Undo (U)", () => answered.length && undoChanges(), ".quiet"),
  };

  function showQuestion(newIndex) {
    const hadFocus = card.contains(document.activeElement);
    const question = questions[(index = newIndex)];
    if (question) {
      const { faces, name, photo } = question;
      const pictures = faces
        .slice(0, MAX_PICTURED)
        .map((id) => ui.renderPicture(api.getFaceUrl(id)));
      const open = () => openViewer(screen, [{ photo, face: faces[0] }], 0);
      ui.fill(
        card,
        h(
          "h2",
          { ariaLive: "polite" },
          faces.length > 1
            ? `Are these ${formatCount(faces.length, "face")} ${name}?`
            : `Is this ${name}?`,
        ),
        h(
          "div.pair",
          {},
          h("button.plain.faces", { onclick: open, ariaLabel: "Open the photo" }, pictures),
          h(
            "figure",
            {},
            ui.renderPicture(findPerson(name)?.portrait),
            h("figcaption.muted", {}, name),
          ),
        ),
        h("div.actions", {}, Object.values(actions)),
        h("p.muted", {}, `${index + 1} of ${questions.length}`),
      );
    } else {
      const more = questions.length > 0 && ui.renderButton("Look for more", screen.refresh);
      const text = "Faces that nearly match someone, or only just match, appear here.";
      ui.fill(
        card,
        ui.renderEmpty("Nothing is left to review", text, more, answered.length > 0 && actions.u),
      );
    }
    if (hadFocus) card.focus();
  }

  addEventListener("keydown", function handleKey(event) {
    if (screen.isClosed) return removeEventListener("keydown", handleKey);
    const isBlocked = event.ctrlKey || event.metaKey || event.altKey || event.repeat;
    const action = actions[event.key.toLowerCase()];
    if (!isBlocked && action?.isConnected && !document.querySelector("dialog, [aria-busy]"))
      action.click();
  });
  showQuestion(0);
  return card;
}
