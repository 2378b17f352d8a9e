// Enrolling photos: find the faces, let the user pick where there are several, and ask for a name.

import * as api from "./api.js";
import { cropFace, isSameFace } from "./faces.js";
import { findPerson, createNameField, refreshNames } from "./names.js";
import { formatCount, openDialog, renderError, fill, h, showNotes, renderSpinner } from "./ui.js";
import { reportChange } from "./undo.js";

const { PageError } = api;
/** The server says these of a person as each photo arrives, when too few are there to judge by. */
const PREMATURE_NOTE = /looks? (more )?like/;

/**
 * Resolves to whether anything was enrolled.
 * `name` is given for someone who is enrolled already, and `target` for a face that was pointed at.
 */
export async function enrollPhotos(files, { name, target } = {}) {
  const field = createNameField({ value: name ?? target?.name ?? "", autofocus: true });
  const photos = files.map((file, number) => ({
    file,
    key: `face-${number}`,
    row: h("fieldset", {}, h("legend", {}, file.name), renderSpinner("Looking for faces…")),
  }));
  const outcome = { added: 0, name, notes: [] };
  let isOpen = true;

  const searched = (async () => {
    for (const photo of photos) if (isOpen) await offerFaces(photo, target);
  })();

  async function submit() {
    await searched;
    const usable = photos.filter((photo) => photo.row.querySelector("input"));
    const choices = usable.map((photo) => photo.row.querySelector(":checked")?.value);
    if (choices.includes(undefined)) throw new PageError("Pick the right face in each photo.");
    if (!choices.some(Boolean)) throw new PageError("There is no face to enrol.");
    let failures = 0;
    for (const [index, photo] of usable.entries()) {
      if (!isOpen) break;
      if (choices[index]) failures += !(await add(photo, field.value, choices[index], outcome));
    }
    if (!failures) return;
    const saved = outcome.added
      ? `Enrolled ${formatCount(outcome.added, "photo")} of ${outcome.name}. `
      : "";
    throw new PageError(
      `${saved}${formatCount(failures, "photo")} could not be enrolled; see above.`,
    );
  }

  const hint = h("small.muted", { ariaLive: "polite" });
  const showHint = () => {
    const person = findPerson(field.value);
    fill(
      hint,
      person
        ? `These photos will be added to ${person.name}.`
        : "A new person, or one who is enrolled.",
    );
  };
  field.addEventListener("input", showHint);
  showHint();
  const ask = h("label.field", {}, "Name", field, hint);
  const content = [
    !name && ask,
    h(
      "div.choices",
      {},
      photos.map((photo) => photo.row),
    ),
  ];
  const closed = openDialog(name ? `Add photos of ${name}` : "Enrol a person", content, {
    verb: "Enrol",
    submit,
  });
  field.form?.parentElement.addEventListener("close", () => (isOpen = false));
  await closed;
  isOpen = false;
  if (outcome.added) {
    const warnings = await api.get("warnings", { name: outcome.name }).catch(() => []);
    const notes = [...outcome.notes, ...warnings];
    reportChange(
      `Enrolled ${formatCount(outcome.added, "photo")} of ${outcome.name}.`,
      { notes },
      outcome.added,
    );
    await refreshNames().catch(() => {});
  } else showNotes(outcome);
  return outcome.added > 0;
}

async function offerFaces({ file, key, row }, target) {
  const legend = row.firstChild;
  try {
    const faces = await api.upload("faces", file);
    if (!faces.length) throw new PageError("No face was found. This photo will be left out.");
    const pictures = new Map();
    for (const { page } of faces)
      if (!pictures.has(page)) pictures.set(page, await api.getPreview(file, page));
    const isTarget = (face) =>
      target && face.page === (target.page ?? 1) && isSameFace(target.box, face.box);
    const options = faces.map((face, index) => {
      const checked = target ? Boolean(isTarget(face)) : faces.length === 1;
      const radio = h("input", {
        type: "radio",
        name: key,
        value: index + 1,
        checked,
        ariaLabel: `Face ${index + 1}`,
      });
      return h("label.choice", {}, radio, cropFace(pictures.get(face.page), face.box));
    });
    for (const { bitmap } of pictures.values()) bitmap.close();
    const none = h(
      "label.choice",
      {},
      h("input", { type: "radio", name: key, value: "" }),
      h("span", {}, "Leave out"),
    );
    if (faces.length > 1) legend.append(`: which of these ${faces.length} faces?`);
    fill(row, legend, options, none);
  } catch (error) {
    fill(row, legend, renderError(error));
  }
}

async function add({ file, row }, name, face, outcome) {
  row.querySelector(".error")?.remove();
  try {
    const { added, notes } = await api.enroll(file, { name, face });
    for (const [enrolled, count] of Object.entries(added)) {
      outcome.name = enrolled;
      outcome.added += count;
    }
    outcome.notes = [...new Set([...outcome.notes, ...notes])].filter(
      (note) => !PREMATURE_NOTE.test(note),
    );
    row.remove();
    fill(row);
    return true;
  } catch (error) {
    // Each photo is a request of its own, and the others may have been enrolled.
    error.message = error.message.replace("nothing was enrolled", "it was left out");
    row.append(renderError(error));
    return false;
  }
}
