// Photos to try: who is in them, and why not.

import * as api from "./api.js";
import { enrollPhotos } from "./enroll.js";
import { createCanvas, createStage, cropFace } from "./faces.js";
import { getPersonLink } from "./names.js";
import * as ui from "./ui.js";

const { h } = ui;

// These outlast the screen, so that going back finds them.
const results = h("section");
let shown = { files: [], version: null };

async function showFiles(files) {
  const request = (shown = { files, version: api.status.version });
  const sections = files.map((file) =>
    h("section", {}, ui.renderSpinner(`Looking at ${file.name}…`)),
  );
  ui.fill(results, sections);
  for (const [index, file] of files.entries()) {
    if (shown !== request) return;
    const title = files.length > 1 && h("h2", {}, file.name);
    ui.fill(sections[index], title, await renderResults(file).catch(ui.renderError));
  }
}

export async function renderTry(screen) {
  const showAgain = () => shown.files.length && showFiles(shown.files);
  Object.assign(screen, {
    isAutoRefreshed: false,
    isStateless: true,
    onDrop: showFiles,
    onUndo: showAgain,
  });
  if (shown.files.length) {
    if (shown.version !== api.status.version) showAgain();
  } else if (api.status.is_demo) showFiles([await api.getSample()]);
  else {
    const text = "Or paste one. It is not stored unless you enrol a face from it.";
    ui.fill(results, ui.renderEmpty("Drop a photo here", text));
  }
  const about = "See who is in it. Drop or paste your own.";
  return [
    ui.renderHeading("Try a photo", about, ui.choosePhotos("Choose photos", showFiles)),
    results,
  ];
}

async function renderResults(file) {
  await api.refreshStatus();
  const markUnknown = (face) => ({ ...face, reason: "nobody is enrolled yet" });
  const answers = api.status.people
    ? await api.upload("identify", file)
    : (await api.upload("faces", file)).map(markUnknown);
  const faces = answers.filter(({ box }) => box).map((face, i) => ({ ...face, number: i + 1 }));
  const content = answers.filter(({ error }) => error).map(({ error }) => ui.renderNotice(error));
  for (const [page, pageFaces] of faces.length
    ? Map.groupBy(faces, (face) => face.page)
    : [[1, []]]) {
    const picture = await api.getPreview(file, page);
    const marks = pageFaces.map(({ box, name, number }) => ({
      box,
      number,
      label: name ?? `Unknown ${number}`,
      isKnown: name,
    }));
    const { width, height } = picture.bitmap;
    const size = [width, height].map((side) => side / picture.scale);
    const list = pageFaces.length
      ? h(
          "ul.results",
          {},
          pageFaces.map((face) => renderFace(file, picture, face)),
        )
      : ui.renderEmpty(
          "No face was found",
          "It may be too small, too dark or turned too far away.",
        );
    const stage = createStage(createCanvas(picture, file.name), ...size, marks);
    content.push(page > 1 && h("h2", {}, `Page ${page}`), h("div.split", {}, stage, list));
  }
  return content;
}

function renderFace(file, picture, face) {
  const name = face.name
    ? ui.renderLink(getPersonLink(face.name), face.name)
    : `Unknown ${face.number}`;
  const enroll = async () =>
    (await enrollPhotos([file], { target: face })) && showFiles(shown.files);
  return h(
    "li.card",
    {},
    h("span.number", {}, `${face.number}`),
    cropFace(picture, face.box),
    h("div", {}, h("strong", { dir: "auto" }, name), h("small.muted", {}, describeResult(face))),
    Object.assign(ui.renderButton("Enrol", enroll), { ariaLabel: `Enrol face ${face.number}` }),
  );
}

export function describeResult({ name, reason, candidate, stranger_rate: rate }) {
  if (!name) return `${ui.toSentence(reason)}${candidate ? ` Nearest: ${candidate}.` : ""}`;
  if (rate < 1e-4) return "Fewer than 1 in 10,000 strangers would score as high.";
  return `About 1 in ${Number((1 / rate).toPrecision(1)).toLocaleString("en")} strangers would score as high.`;
}
