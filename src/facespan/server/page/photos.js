// Whole photos and videos by date, of everyone or of some people.

import * as api from "./api.js";
import { createGrid } from "./grid.js";
import { findPerson, createNameField } from "./names.js";
import * as ui from "./ui.js";
import { openViewer } from "./viewer.js";

const { h, formatCount } = ui;
const THUMBNAIL_SIDE = 400;
const MONTH = { month: "long", year: "numeric" };
/** A photo that the user has given as an example. The address cannot hold it. */
let exampleFile = null;

/** `like` is a face's id, or "photo" for `exampleFile`. */
export function getPhotosLink(names, like) {
  const query = [...names.map((name) => ["name", name]), ...(like ? [["like", like]] : [])];
  return query.length ? api.addQuery("#/photos", query) : "#/photos";
}

export async function renderPhotos(screen) {
  if (!api.status.folders.length) {
    const scan = ui.renderLink("#/library", "Choose a folder", ".button.primary");
    const text = "Scan a folder, and its photos and videos appear here by date.";
    return [ui.renderHeading("Photos"), ui.renderEmpty("There are no photos yet", text, scan)];
  }
  const names = screen.query.getAll("name").filter(findPerson);
  const like =
    screen.query.get("like") === "photo" && !exampleFile ? null : screen.query.get("like");
  const query = names.map((name) => ["name", name]);
  const rows = await (
    like === "photo"
      ? api.upload("library/photos", exampleFile, query)
      : api.get("library/photos", like ? [...query, ["like", like]] : query)
  ).catch((error) => (like ? error : Promise.reject(error)));
  const photos = Array.isArray(rows) ? rows : [];
  screen.onDrop = ([file]) => {
    exampleFile = file;
    if (like === "photo") screen.refresh();
    else location.hash = getPhotosLink(names, "photo");
  };

  const monthStarts = new Map();
  for (const [index, [, , date]] of photos.entries())
    if (!monthStarts.has(date.slice(0, 7))) monthStarts.set(date.slice(0, 7), index);

  function renderTile([id, fileName, date, isVideo], index) {
    const open = () =>
      openViewer(
        screen,
        photos.map(([photo]) => ({ photo })),
        index,
      );
    const picture = ui.renderPicture(api.getPhotoUrl(id, THUMBNAIL_SIDE), `Open ${fileName}`);
    const isFirst = date !== photos[index - 1]?.[2];
    return h(
      "li.tile",
      {},
      h("button.plain", { title: `${fileName}, ${ui.formatDate(date)}`, onclick: open }, picture),
      isFirst && h("span.badge", {}, ui.formatDate(date)),
      isVideo && h("span.badge.video", {}, "▶ Video"),
    );
  }

  const grid = createGrid("ul.tiles.photos", photos, renderTile);
  const months = h(
    "select",
    { ariaLabel: "Go to a month", onchange: () => grid.scrollToIndex(Number(months.value)) },
    [...monthStarts].map(([, index]) =>
      h("option", { value: index }, ui.formatDate(photos[index][2], MONTH)),
    ),
  );
  const about = `${formatCount(photos.length, "photo or video", "photos and videos")}, the newest first.`;
  const none =
    rows instanceof Error
      ? ui.renderError(rows)
      : ui.renderEmpty("No photo fits", "Remove a filter.");
  return [
    ui.renderHeading("Photos", about, monthStarts.size > 1 && months),
    renderFilters(screen, names, like),
    renderMissing(),
    photos.length ? grid : none,
  ];
}

function renderFilters(screen, names, like) {
  const field = createNameField({
    placeholder: names.length ? "Together with…" : "Show a person…",
    ariaLabel: "Filter by person",
  });
  function onsubmit(event) {
    event.preventDefault();
    const person = findPerson(field.value);
    if (person) location.hash = getPhotosLink([...new Set([...names, person.name])], like);
    else ui.showToast(`Nobody is called ${field.value}.`, { isWarning: true });
  }
  const renderChip = (label, href) =>
    h(
      "a.button.chip",
      { href, ariaLabel: `Remove the filter ${label}`, dir: "auto" },
      `${label} ×`,
    );
  const archive = `api/${api.addQuery(
    "library/archive",
    names.map((name) => ["name", name]),
  )}`;
  return h(
    "div.actions",
    {},
    h("form.row", { onsubmit }, field, h("button", {}, "Filter")),
    names.map((name) =>
      renderChip(
        name,
        getPhotosLink(
          names.filter((other) => other !== name),
          like,
        ),
      ),
    ),
    like
      ? renderChip("Like the example", getPhotosLink(names))
      : ui.choosePhotos("Search by a face", screen.onDrop, { multiple: false, kind: "" }),
    names.length > 0 &&
      !like &&
      h("a.button", { href: archive, download: `${names.join(", ")}.zip` }, "Download all"),
  );
}

export function renderMissing() {
  const folders = api.status.missing_folders;
  const text = `Not connected, or empty: ${folders.join(", ")}. Nothing is lost: its faces, names and corrections stay in the library until it is back.`;
  return folders.length > 0 && h("p.notice", { role: "status" }, text);
}
