// People's names: comparing them, suggesting them, and asking before one joins two people.

import * as api from "./api.js";
import * as ui from "./ui.js";

const MAX_SUGGESTED = 300;
const collator = new Intl.Collator(undefined, { numeric: true });
let people = [];

/** At least as lenient as the gallery, so that no merge goes unasked. */
const foldCase = (name) =>
  name
    .normalize("NFKC")
    .toLowerCase()
    .toUpperCase()
    .replace(/[\s\u0085]+/g, " ")
    .trim();

const foldAccents = (name) =>
  foldCase(name)
    .normalize("NFD")
    .replace(/\p{M}/gu, "")
    .replace(/[ØŁĐ]/g, (letter) => "OLD"["ØŁĐ".indexOf(letter)]);

export const searchPeople = (text) =>
  people.filter((person) => (person.key ??= foldAccents(person.name)).includes(foldAccents(text)));

export const findPerson = (name) =>
  people.find((person) => person.name === name) ??
  people.find((person) => foldCase(person.name) === foldCase(name));

export const getPersonLink = (name) => `#/people/${encodeURIComponent(name)}`;

/** Everyone, with `name`, `portrait`, the number of enrolled `photos` and `libraryCount`. */
export async function refreshNames() {
  // Without its model, or without a library, a gallery still has its people.
  const inLibrary = api.status.folders.length ? api.get("library/people").catch(() => []) : [];
  const byName = new Map();
  for (const { name, photos, first_photo: id } of await api.get("people"))
    byName.set(name, { name, photos, portrait: `api/photos/${id}`, libraryCount: 0 });
  for (const [name, [libraryCount, face]] of await inLibrary)
    byName.set(name, {
      name,
      photos: 0,
      portrait: api.getFaceUrl(face),
      ...byName.get(name),
      libraryCount,
    });
  people = [...byName.values()].sort((a, b) => collator.compare(a.name, b.name));
  suggestNames("");
  return people;
}

/** So that a name is known at once, without reading the library again. */
export function rememberName(name, portrait) {
  if (!findPerson(name)) people.push({ name, portrait, photos: 0, libraryCount: 0 });
}

function suggestNames(text) {
  const options = searchPeople(text).slice(0, MAX_SUGGESTED);
  ui.fill(
    document.getElementById("names"),
    options.map(({ name }) => ui.h("option", { value: name })),
  );
}

export const createNameField = (properties = {}) =>
  ui.h("input", {
    required: true,
    maxLength: 200,
    autocomplete: "off",
    list: "names",
    dir: "auto",
    oninput: (event) => suggestNames(event.target.value),
    ...properties,
  });

/** Resolves to whether `submit` ran. It gets the name as it is stored. */
export async function confirmMerge(name, subject, portrait, submit) {
  const other = findPerson(name);
  if (!other) return (await submit(name.trim()), true);
  const pair = ui.h("div.pair", {}, ui.renderPicture(portrait), ui.renderPicture(other.portrait));
  const text = ui.h("p", {}, `${other.name} is in the gallery already. Are these the same person?`);
  return ui.openDialog(`Merge ${subject} into ${other.name}?`, [pair, text], {
    verb: "Merge",
    submit: () => submit(other.name),
    isRisky: true,
  });
}
