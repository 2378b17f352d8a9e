// The scanned folders: choosing one, scanning it, and dropping it.

import * as api from "./api.js";
import { renderMissing } from "./photos.js";
import * as ui from "./ui.js";

const { h, formatCount } = ui;
const POLL_MS = 300;
const MAX_LISTED = 500;

export const renderFolders = (screen, progress) => [
  renderMissing(),
  h("section.card", {}, renderScanForm(screen), renderFolderList(screen), renderOutcome(progress)),
];

async function startScan(screen, folder) {
  await api.change("scan", { folders: [folder] });
  screen.refresh();
}

function renderScanForm(screen) {
  const field = h("input", {
    required: true,
    placeholder: "~/Pictures",
    spellcheck: false,
    autocapitalize: "none",
  });
  const start = h("button.primary", {}, "Scan");
  // Windows puts quotes around a path that is copied.
  const getPath = () => field.value.trim().replace(/^"(.+)"$/, "$1");
  const onsubmit = (event) => (
    event.preventDefault(),
    ui.runBusy(start, () => startScan(screen, getPath()))
  );
  const browse = ui.renderButton("Browse", () => browseFolders(screen, getPath() || "~"));
  return h(
    "form.row.scan",
    { onsubmit },
    h("label.field", {}, "A folder on facespan’s computer", field),
    browse,
    start,
  );
}

async function browseFolders(screen, start) {
  const [location, shortcuts, list] = [
    h("p.path", { role: "status" }),
    h("div.actions.shortcuts"),
    h("ul.browser"),
  ];
  const problem = h("div");
  let current;
  const renderEntry = (label, path, kind) =>
    h(
      `button${kind}`,
      {
        type: "button",
        onclick: () => showFolder(path).catch((error) => ui.fill(problem, ui.renderError(error))),
      },
      label,
    );

  async function showFolder(path) {
    const listing = await api.get("directories", { path });
    const rows = listing.children
      .slice(0, MAX_LISTED)
      .map(([name, child]) => renderEntry(name, child, ".quiet.folder"));
    const hidden = listing.children.length - rows.length;
    if (listing.parent) rows.unshift(renderEntry("Up one level", listing.parent, ".quiet"));
    ui.fill(location, (current = listing.path));
    ui.fill(
      shortcuts,
      listing.shortcuts.map((path, index) => renderEntry(index ? path : "Home", path, ".chip")),
    );
    ui.fill(
      list,
      rows.map((row) => h("li", {}, row)),
      hidden > 0 && h("li.muted", {}, `And ${hidden} more; type the path.`),
    );
    ui.fill(problem);
    rows[0]?.focus();
  }
  await showFolder(start).catch(() => showFolder("~"));
  await ui.openDialog("Choose a folder", [shortcuts, location, list, problem], {
    verb: "Scan this folder",
    submit: () => startScan(screen, current),
    isRisky: true,
  });
}

function renderFolderList(screen) {
  const drop = (folder) =>
    ui.confirmErasure(
      "Drop this folder?",
      `The faces from ${folder}, and your corrections to them, will be erased from the gallery. This cannot be undone. Enrolled photos and the files on your disk stay.`,
      "Drop",
      async () => {
        await api.change("remove", { folders: [folder] });
        ui.showToast(`Dropped ${folder}.`);
        screen.refresh();
      },
    );
  const renderRow = (folder) =>
    h(
      "li",
      {},
      h("span.path", {}, folder),
      api.status.missing_folders.includes(folder)
        ? h("strong.caution", {}, "Not connected")
        : ui.renderButton("Scan again", () => startScan(screen, folder), ".quiet"),
      ui.renderButton("Drop", () => drop(folder), ".quiet.caution"),
    );
  return api.status.folders.length > 0 && h("ul.folders", {}, api.status.folders.map(renderRow));
}

export function renderProgress(screen, progress) {
  const [bar, text] = [h("progress", { ariaLabel: "Photos read" }), h("p", { role: "status" })];
  screen.isAutoRefreshed = false;
  async function showProgress({ status, done, total }) {
    if (status !== "running") return screen.refresh();
    if (total === null) text.textContent = "Listing the folder…";
    else if (done < total)
      text.textContent = `Read ${done.toLocaleString("en")} of ${formatCount(total, "photo")}`;
    else text.textContent = "Grouping the faces…";
    if (done < total) Object.assign(bar, { max: total, value: done });
    else bar.removeAttribute("value");
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    if (!screen.isClosed) api.get("scan").then(showProgress, screen.refresh);
  }
  showProgress(progress);
  const stop = ui.renderButton("Stop", () => api.control("scan", "DELETE"));
  const hint = "You can use the other screens meanwhile. A stopped scan keeps what it has read.";
  return h(
    "section.card",
    {},
    h("h2", {}, "Scanning"),
    text,
    h("div.row", {}, bar, stop),
    h("p.muted", {}, hint),
  );
}

function renderOutcome({ status, result, error }) {
  if (status === "failed") return ui.renderNotice(error.replaceAll("`", ""));
  if (status === "stopped")
    return h("p.muted", {}, "The last scan was stopped. Scan again to go on from there.");
  if (!result) return null;
  const notes = [
    ...result.errors,
    ...result.notes,
    ...result.deletions.map((path) => `Removed ${path} from the library`),
    ...Object.entries(result.moves).map(([old, path]) => `Moved ${old} to ${path}`),
  ];
  const summary = result.errors.length
    ? `${formatCount(result.errors.length, "file")} could not be read`
    : formatCount(notes.length, "note");
  const text = `The last scan read ${formatCount(result.read, "photo")}, and left the library with ${formatCount(result.faces, "face")}.`;
  return [
    h("p.muted", {}, text),
    notes.length > 0 &&
      h("details", {}, h("summary", {}, summary), h("p.notes", { tabIndex: 0 }, notes.join("\n"))),
  ];
}
