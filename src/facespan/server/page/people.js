// Everyone in the gallery, and one person.

import * as api from "./api.js";
import { enrollPhotos } from "./enroll.js";
import { createGrid } from "./grid.js";
import { confirmMerge, findPerson, getPersonLink, createNameField, searchPeople } from "./names.js";
import { getPhotosLink } from "./photos.js";
import { renderSheet } from "./sheet.js";
import * as ui from "./ui.js";
import { reportChange } from "./undo.js";

const { h, formatCount } = ui;
let searchText = "";

export function renderPeople(screen) {
  screen.onDrop = async (files) => (await enrollPhotos(files)) && screen.refresh();
  const add = ui.choosePhotos("Add a person", screen.onDrop);
  if (!screen.people.length) {
    const text = "Drop a few photos of one person here. Three, from different days, work well.";
    const scan = ui.renderLink("#/library", "Sort a folder of photos", ".button");
    return [ui.renderHeading("People"), ui.renderEmpty("Nobody is enrolled yet", text, add, scan)];
  }
  const list = h("div");
  const search = h("input", {
    type: "search",
    placeholder: "Search",
    ariaLabel: "Search people",
    value: searchText,
    oninput: showMatches,
  });
  function showMatches() {
    const matches = searchPeople((searchText = search.value));
    const none = ui.renderEmpty("No such name", "Check the spelling.");
    ui.fill(list, matches.length ? createGrid("ul.tiles", matches, renderPersonTile) : none);
  }
  showMatches();
  const about = `${formatCount(screen.people.length, "person", "people")}. Drop photos here to add someone.`;
  return [ui.renderHeading("People", about, search, add), list];
}

function renderPersonTile({ name, photos, portrait, libraryCount }) {
  const count = libraryCount ? formatCount(libraryCount, "photo") : `${photos} enrolled`;
  return h(
    "li",
    {},
    h(
      "a.tile",
      { href: getPersonLink(name), title: name },
      ui.renderPicture(portrait),
      h("strong", { dir: "auto" }, name),
      h("small.muted", {}, count),
    ),
  );
}

export async function renderPerson(screen, requestedName) {
  const back = ui.renderLink("#/people", "All people", ".back");
  const person = findPerson(requestedName);
  if (!person) {
    const text = "This person may have been renamed or erased.";
    return [back, ui.renderHeading(requestedName), ui.renderEmpty("Not in the gallery", text)];
  }
  const { name, libraryCount } = person;
  const [photos, faces] = await Promise.all([
    person.photos ? api.get("photos", { name }) : [],
    libraryCount ? api.get("library/faces", { name }) : [],
  ]);
  screen.onDrop = async (files) => (await enrollPhotos(files, { name })) && screen.refresh();
  const warnings = h("div");
  const showWarnings = (notes) =>
    ui.fill(warnings, notes.length > 0 && h("p.notice", {}, notes.join("\n")));
  if (photos.length) api.get("warnings", { name }).then(showWarnings, () => {});

  async function unname() {
    await api.change("unname", { name });
    reportChange(`Removed the name ${name}.`);
    location.hash = "#/people";
  }
  const text = `${name} will be erased from the gallery, with ${formatCount(photos.length, "enrolled photo")} and every face in the library that is taken for them (${faces.length.toLocaleString("en")} or more). To correct a name, rename instead.`;
  const archive = `api/${api.addQuery("library/archive", { name })}`;
  return [
    back,
    ui.renderHeading(
      name,
      `${formatCount(photos.length, "enrolled photo")}. Drop photos here to add more.`,
      ui.choosePhotos("Add photos", screen.onDrop),
      ui.renderButton("Rename or merge", () => renamePerson(person)),
      libraryCount > 0 && ui.renderButton("Unname", unname),
      ui.renderButton(
        "Erase",
        () => erase(screen, `Erase ${name}?`, text, { names: [name] }),
        ".caution",
      ),
    ),
    warnings,
    createGrid("ul.tiles", photos, (photo) => renderPhotoTile(screen, person, photo)),
    libraryCount > 0 &&
      h(
        "section",
        {},
        h(
          "div.heading",
          {},
          h("h2", {}, "In your library"),
          h(
            "div.actions",
            {},
            ui.renderLink(
              getPhotosLink([name]),
              `See ${formatCount(libraryCount, "photo")}`,
              ".button",
            ),
            h("a.button", { href: archive, download: `${name}.zip` }, "Download all"),
          ),
        ),
        renderSheet(screen, faces, { rejection: `Not ${name}` }),
      ),
  ];
}

function erase(screen, title, text, fields) {
  const warning = `${text} This cannot be undone. The files on your disk are left as they are.`;
  return ui.confirmErasure(title, warning, "Erase", async () => {
    const { gone } = await api.change("remove", fields);
    ui.showToast(gone.length ? `Erased ${gone.join(", ")}.` : "Erased the photo.");
    if (gone.length) location.hash = "#/people";
    else screen.refresh();
  });
}

function renderPhotoTile(screen, person, { id, path }) {
  const title = path ? ui.getFileName(path) : `Photo ${id}`;
  const text =
    person.photos > 1 || person.libraryCount
      ? `${title} will be erased from the gallery.`
      : `It is the last one, so ${person.name} will be erased too.`;
  const remove = ui.renderButton(
    "×",
    () => erase(screen, "Erase this photo?", text, { photos: [id] }),
    ".corner",
  );
  remove.ariaLabel = remove.title = `Erase ${title}`;

  function move() {
    const field = createNameField({ autofocus: true });
    async function submit() {
      await api.change("move", { photo: id, name: field.value });
      reportChange(`Moved ${title} to ${field.value}.`);
      screen.refresh();
    }
    const content = [
      h("div.pair", {}, ui.renderPicture(`api/photos/${id}`)),
      h("label.field", {}, "Whose photo is it?", field),
    ];
    return ui.openDialog("Move this photo", content, { verb: "Move", submit });
  }
  return h(
    "li.tile",
    {},
    ui.renderPicture(`api/photos/${id}`, title),
    h("small.muted", { title: path ?? "" }, title),
    Object.assign(ui.renderButton("Move", move, ".corner.left"), { ariaLabel: `Move ${title}` }),
    remove,
  );
}

function renamePerson({ name: old, portrait }) {
  const field = createNameField({ value: old, autofocus: true, onfocus: () => field.select() });
  const hint = h("small.muted", {}, "Give the name of someone who is enrolled to merge the two.");
  async function rename(name) {
    const { merged } = await api.change("rename", { old, new: name });
    reportChange(merged ? `Merged ${old} into ${name}.` : `Renamed ${old} to ${name}.`);
    location.replace(getPersonLink(name));
  }
  const submit = () =>
    findPerson(field.value)?.name === old
      ? rename(field.value.trim())
      : confirmMerge(field.value, old, portrait, rename);
  return ui.openDialog("Rename or merge", h("label.field", {}, "New name", field, hint), {
    verb: "Rename",
    submit,
  });
}
