// One photo or video, large, with every face boxed and nameable.

import * as api from "./api.js";
import { drawBox } from "./drawing.js";
import { createStage } from "./faces.js";
import { getPersonLink, createNameField, rememberName } from "./names.js";
import { getPhotosLink } from "./photos.js";
import * as ui from "./ui.js";

const { h } = ui;
const [FITTED_SIDE, ZOOMED_SIDE] = [1600, 6000];
const [ZOOM_STEP, MAX_ZOOM] = [1.5, 12];
const UNREACHABLE =
  "This file has moved, or its disk is not connected. Nothing is lost: its faces and names stay in the library.";

/** Each item has a `photo`, and may have the `face` to start at. */
export function openViewer(screen, items, index) {
  const [title, frame, panel] = [
    h("h2", { dir: "auto" }),
    h("div.frame", { tabIndex: 0, ariaLabel: "The photo", role: "group" }),
    h("div.panel"),
  ];
  const message = h("div.message", { role: "status" });
  let [view, hasChanged] = [null, false];

  const createTool = (symbol, ariaLabel, onclick) =>
    h("button.quiet", { type: "button", ariaLabel, title: ariaLabel, onclick }, symbol);
  const step = (offset) => items[index + offset] && (ui.fill(message), showPhoto(index + offset));
  const [previous, next] = [
    createTool("←", "Previous", () => step(-1)),
    createTool("→", "Next", () => step(1)),
  ];
  const tools = h(
    "div.actions",
    {},
    previous,
    next,
    createTool("−", "Zoom out", () => zoomBy(1 / ZOOM_STEP)),
    createTool("+", "Zoom in", () => zoomBy(ZOOM_STEP)),
    createTool("×", "Close", () => element.close()),
  );
  const element = h(
    "dialog.viewer",
    { ariaLabel: "Photo" },
    h("div.bar", {}, title, tools),
    frame,
    h("aside", {}, message, panel),
  );

  async function showPhoto(newIndex, page) {
    const activeView = (view = { photo: items[(index = newIndex)].photo, zoom: 1 });
    [previous.ariaDisabled, next.ariaDisabled] = [index === 0, index === items.length - 1];
    try {
      Object.assign(activeView, await api.get(`library/photos/${activeView.photo}`));
      if (view !== activeView) return;
      const face = activeView.faces.find(({ id }) => id === items[index].face);
      activeView.page = page ?? face?.page ?? 1;
      const hadFocus = panel.contains(document.activeElement);
      ui.fill(
        title,
        `${ui.getFileName(activeView.paths[0])} `,
        h("small.muted", {}, `${index + 1} of ${items.length.toLocaleString("en")}`),
      );
      ui.fill(frame, activeView.is_video ? renderVideo(face) : renderImage());
      ui.fill(panel, renderPanel());
      if (hadFocus) frame.focus();
    } catch (error) {
      if (view !== activeView) return;
      ui.fill(frame, ui.renderError(error));
      ui.fill(panel);
    }
  }

  function renderImage() {
    const { photo, page, width, height, faces, paths } = view;
    view.media = h("img", {
      src: api.getPhotoUrl(photo, FITTED_SIDE, page),
      alt: ui.getFileName(paths[0]),
      draggable: false,
    });
    view.media.onerror = () =>
      view.photo === photo && ui.fill(frame, h("p.notice", {}, UNREACHABLE));
    const marks = faces
      .map((face, i) => ({
        ...face,
        number: i + 1,
        label: face.name ?? `${i + 1}`,
        isKnown: face.name,
      }))
      .filter((mark) => mark.page === page);
    view.stage = createStage(view.media, width, height, marks);
    for (const [i, box] of view.stage.querySelectorAll(".box").entries())
      box.onclick = () => panel.querySelectorAll("li input")[marks[i].number - 1].select();
    return view.stage;
  }

  function renderVideo(face) {
    const src = `api/library/photos/${view.photo}/original#t=${face?.start ?? 0}`;
    const video = (view.media = h("video", { src, controls: true, playsInline: true }));
    video.onerror = () => {
      const text = "This browser cannot play it, or its disk is not connected.";
      if (video.isConnected) ui.fill(frame, h("p.notice", {}, text));
    };
    return video;
  }

  function zoomBy(factor) {
    if (!view.stage) return;
    const zoom = Math.min(Math.max(view.zoom * factor, 1), MAX_ZOOM);
    const center = [
      (frame.scrollLeft + frame.clientWidth / 2) / frame.scrollWidth,
      (frame.scrollTop + frame.clientHeight / 2) / frame.scrollHeight,
    ];
    if (view.zoom === 1 && zoom > 1)
      view.media.src = api.getPhotoUrl(view.photo, ZOOMED_SIDE, view.page);
    view.stage.style.setProperty("--zoom", (view.zoom = zoom));
    frame.scrollTo(
      center[0] * frame.scrollWidth - frame.clientWidth / 2,
      center[1] * frame.scrollHeight - frame.clientHeight / 2,
    );
  }

  /** Messages go in the panel, since a toast would lie behind the viewer. */
  async function applyChange(path, fields, text, canUndo = true) {
    const { notes = [], errors = [], reversed } = await api.change(path, fields);
    const undo = canUndo && createButton("Undo", () => applyChange("undo", {}, null, false));
    hasChanged = true;
    ui.fill(
      message,
      h("p.notice", {}, [text ?? `Undid ${reversed}.`, ...errors, ...notes].join("\n"), undo),
    );
    await showPhoto(index, view.page);
    if (document.activeElement === document.body) frame.focus();
  }

  function showError(error) {
    if (element.open) ui.fill(message, ui.renderError(error));
    else ui.showToast(ui.describeError(error), { isWarning: true });
  }

  function createButton(label, work, ariaLabel = null) {
    const button = h("button.quiet", { type: "button", ariaLabel }, label);
    button.onclick = () => ui.runBusy(button, work, showError);
    return button;
  }

  function renderFace(face, i) {
    const field = createNameField({
      value: face.name ?? "",
      placeholder: "Who is this?",
      ariaLabel: `Name of face ${i + 1}`,
    });
    const save = h("button", { ariaLabel: `Name face ${i + 1}` }, "Name");
    const name = async () => {
      await applyChange(
        "name",
        { face: face.id, name: field.value },
        `Named this face ${field.value}.`,
      );
      rememberName(field.value.trim(), api.getFaceUrl(face.id));
    };
    const reject = () =>
      applyChange("reject", { faces: [face.id] }, `This face is not ${face.name}.`);
    const links = [
      face.start !== null &&
        createButton(
          `${ui.formatTime(face.start)}–${ui.formatTime(face.end)}`,
          () => (view.media.currentTime = face.start),
        ),
      face.page !== view.page &&
        createButton(`Page ${face.page}`, () => showPhoto(index, face.page)),
      face.name && createButton("Not them", reject, `Face ${i + 1} is not ${face.name}`),
      face.name
        ? ui.renderLink(getPersonLink(face.name), "Person")
        : ui.renderLink(getPhotosLink([], face.id), "Find this face"),
    ];
    const onsubmit = (event) => (event.preventDefault(), ui.runBusy(save, name, showError));
    return h(
      "li.card",
      {},
      h("span.number", {}, `${i + 1}`),
      h("img.crop", { src: api.getFaceUrl(face.id), alt: "" }),
      h("div", {}, h("form.row", { onsubmit }, field, save), h("div.actions.links", {}, links)),
    );
  }

  async function markFace() {
    const { photo, page, stage, width, height } = view;
    if (!stage.isConnected || stage.querySelector(".drawing")) return;
    const hint =
      "Drag over the face. Or move the box with the arrow keys, size it with Shift, and press Enter.";
    ui.fill(message, h("p.notice", {}, hint));
    const box = await drawBox(stage, width, height);
    ui.fill(message);
    if (!box) return frame.focus();
    const field = createNameField({ autofocus: true });
    const submit = () =>
      applyChange(
        `library/photos/${photo}/faces`,
        { box, page, name: field.value },
        `Added ${field.value}.`,
      );
    await ui.openDialog("Add a missed face", h("label.field", {}, "Who is this?", field), {
      verb: "Add",
      submit,
    });
    frame.focus();
  }

  const renderPanel = () => [
    h("ul.results", {}, view.faces.map(renderFace)),
    h(
      "div.actions",
      {},
      !view.is_video && h("button", { onclick: markFace }, "Add a missed face"),
      h(
        "a.button",
        { href: `api/library/photos/${view.photo}/original`, download: "" },
        "Download",
      ),
    ),
    h(
      "p.muted",
      {},
      `${view.date ? `${ui.formatDate(view.date)}, ` : ""}${view.width} × ${view.height}`,
    ),
    h(
      "ul",
      {},
      view.paths.map((path) => h("li.path.muted", {}, path)),
    ),
  ];

  element.onkeydown = (event) => {
    if (event.target.matches("input, video") || event.ctrlKey || event.metaKey || event.altKey)
      return;
    const zoom = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP, 0: 0 }[event.key];
    const offset = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (zoom !== undefined) zoomBy(zoom);
    else if (offset && (view.zoom === 1 || event.target !== frame)) step(offset); // Else it pans.
  };
  frame.ondblclick = () => zoomBy(view.zoom === 1 ? ZOOM_STEP ** 2 : 0);
  element.onclose = () => {
    element.remove();
    if (hasChanged && !screen.isClosed && screen.isAutoRefreshed) screen.refresh();
  };
  document.body.append(element);
  element.showModal();
  frame.focus();
  showPhoto(index);
}
