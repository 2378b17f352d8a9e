// Shows the screen that the address names, and keeps it in step with the gallery's file.

import * as api from "./api.js";
import { renderCamera } from "./camera.js";
import { listenForFiles } from "./drop.js";
import { renderGroup, renderLibrary } from "./library.js";
import "./models.js";
import { refreshNames } from "./names.js";
import { renderPeople, renderPerson } from "./people.js";
import { renderPhotos } from "./photos.js";
import { renderTry } from "./try.js";
import * as ui from "./ui.js";
import { undoChanges } from "./undo.js";

const SECTIONS = new Map(
  Object.entries({
    people: [renderPeople, renderPerson],
    photos: [renderPhotos],
    library: [renderLibrary, renderGroup],
    try: [renderTry],
    camera: [renderCamera],
  }),
);
const POLL_MS = 2000;
const POLL_TIMEOUT_MS = 15000;
const SPINNER_DELAY_MS = 200;

const main = document.querySelector("main");
const [offline, undo] = ["offline", "undo"].map((id) => document.getElementById(id));
const scrollPositions = new Map();
let screen = {};

/** What a screen's code may use and set. */
function createScreen(query) {
  return {
    query: new URLSearchParams(query),
    isClosed: false,
    /** Whether to draw it again when another program changes the gallery. */
    isAutoRefreshed: true,
    /** Whether it shows nothing of the gallery that a change from it could rest on. */
    isStateless: false,
    /** Takes the files that are dropped or pasted. */
    onDrop: null,
    /** Runs in place of a redraw after an undo, if the screen does not follow the gallery. */
    onUndo: null,
    refresh: () => showScreen(false),
  };
}

async function showScreen(isNew) {
  if (screen.hash !== undefined) scrollPositions.set(screen.hash, scrollY);
  screen.isClosed = true;
  const { hash } = location;
  const [route, query] = hash.split("?");
  const activeScreen = (screen = createScreen(query));
  const [, requested, item] = route.split("/");
  const showSpinner = () => activeScreen.isClosed || ui.fill(main, ui.renderSpinner("Loading…"));
  const timer = isNew && setTimeout(showSpinner, SPINNER_DELAY_MS);
  const selectSection = () => {
    const section = SECTIONS.has(requested) ? requested : api.status.is_demo ? "try" : "people";
    for (const link of document.querySelectorAll("nav a"))
      link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
    return SECTIONS.get(section);
  };
  let content;
  try {
    selectSection();
    await api.refreshStatus();
    activeScreen.revision = api.status.revision;
    api.acceptVersion();
    activeScreen.people = await refreshNames();
    const [renderAll, renderOne = renderAll] = selectSection();
    content = await (item
      ? renderOne(activeScreen, decodeURIComponent(item))
      : renderAll(activeScreen));
  } catch (error) {
    activeScreen.revision = undefined;
    const retry = ui.renderButton("Try again", () => showScreen(true));
    content = [ui.renderHeading("Something went wrong"), ui.renderError(error), retry];
  }
  clearTimeout(timer);
  if (activeScreen.isClosed) return;
  ui.fill(main, content);
  offline.hidden = true;
  // The title goes into the browser's history, so it names nobody.
  document.title = `${document.querySelector("[aria-current]").textContent} · facespan`;
  // Grids know their height only once they are in the document.
  dispatchEvent(new Event("resize"));
  scrollTo(0, scrollPositions.get((activeScreen.hash = hash)) ?? 0);
  dispatchEvent(new Event("scroll"));
  if (isNew || document.activeElement === document.body)
    main.querySelector("h1").focus({ preventScroll: true });
}

const isInUse = () =>
  document.querySelector("dialog, [aria-busy], .selection:not([hidden])") ||
  [...main.querySelectorAll("input:not([type=search], [type=checkbox])")].some((e) => e.value);

async function poll() {
  try {
    if (!document.hidden && !isInUse()) {
      const activeScreen = screen;
      await api.refreshStatus({ signal: AbortSignal.timeout(POLL_TIMEOUT_MS) });
      const isOutdated =
        activeScreen.hash !== undefined && activeScreen.revision !== api.status.revision;
      if (activeScreen.isStateless) api.acceptVersion();
      else if (
        activeScreen.isAutoRefreshed &&
        isOutdated &&
        !activeScreen.isClosed &&
        !api.status.is_scanning &&
        !isInUse()
      )
        await showScreen(false);
      offline.hidden = true;
    }
  } catch (error) {
    const text = ui.describeError(error);
    ui.fill(offline, text).hidden = main.querySelector(".error")?.textContent === text;
  }
  setTimeout(poll, POLL_MS);
}

api.events.addEventListener("status", () => {
  const { is_demo: isDemo, gallery, last_change: lastChange } = api.status;
  document.getElementById("gallery").textContent = isDemo ? "demo (not saved)" : gallery;
  Object.assign(undo, { hidden: !lastChange, title: `Undo ${lastChange}` });
});
api.events.addEventListener("change", () => (screen.revision = api.status.revision));
api.events.addEventListener("outdated", () => {
  ui.closeDialogs();
  if (!screen.isStateless) showScreen(false);
  else api.refreshStatus().then(api.acceptVersion);
});
api.events.addEventListener("models", () => {
  if (screen.isStateless) api.acceptVersion();
  else if (screen.isAutoRefreshed && !isInUse()) showScreen(false);
});
api.events.addEventListener("undo", () =>
  screen.isAutoRefreshed ? showScreen(false) : screen.onUndo?.(),
);
// The last change may be an old one, or another program's, so this says first what it was.
undo.onclick = () =>
  ui.openDialog(`Undo ${api.status.last_change}?`, null, {
    verb: "Undo",
    submit: () => undoChanges(),
  });
addEventListener("hashchange", () => {
  ui.closeDialogs();
  showScreen(true);
});
history.scrollRestoration = "manual";
listenForFiles(main, () => !document.querySelector("dialog") && screen.onDrop);

await showScreen(true);
setTimeout(poll, POLL_MS);
