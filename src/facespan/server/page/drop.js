// Photos that are dropped or pasted, also inside folders.

import { formatCount, showToast } from "./ui.js";

const MAX_FILES = 200;
const NOT_PHOTO = /^\.|^thumbs\.db$|\.(xmp|json|aae|ini|txt|mov|mp4)$/i;

/** `getHandler` gives the function that takes the files now, if there is one. */
export function listenForFiles(target, getHandler) {
  // Left alone, the browser would leave the page to show a dropped photo.
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    event.dataTransfer.dropEffect = getHandler() ? "copy" : "none";
    target.classList.toggle("dropping", Boolean(getHandler()));
  });
  addEventListener("dragleave", () => target.classList.remove("dropping"));
  for (const type of ["drop", "paste"]) {
    addEventListener(type, async (event) => {
      const items = [...(event.dataTransfer ?? event.clipboardData).items];
      // The items are valid only until the handler first waits.
      const sources = items
        .filter(({ kind }) => kind === "file")
        .map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
      target.classList.remove("dropping");
      if (!sources.length) return;
      event.preventDefault();
      const files = [];
      for (const [entry, file] of sources) {
        if (entry?.isDirectory) await collectFiles(entry, files);
        else files.push(file);
      }
      if (files.length > MAX_FILES) {
        const text = `Drop at most ${formatCount(MAX_FILES, "photo")}. Scan a larger folder under Library.`;
        showToast(text, { isWarning: true });
      } else if (!files.length) showToast("That folder holds no photos.", { isWarning: true });
      else (getHandler() || (() => {}))(files);
    });
  }
}

async function collectFiles(directory, files) {
  const [reader, entries] = [directory.createReader(), []];
  const readBatch = () => new Promise((resolve) => reader.readEntries(resolve, () => resolve([])));
  for (let batch; (batch = await readBatch()).length;) entries.push(...batch);
  entries.sort((a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }));
  for (const entry of entries) {
    if (files.length > MAX_FILES || NOT_PHOTO.test(entry.name)) continue;
    if (entry.isDirectory) await collectFiles(entry, files);
    else files.push(await new Promise((resolve, reject) => entry.file(resolve, reject)));
  }
}
