// Faces on pictures: boxes over a photo, and a face cut out of one.

import { h } from "./ui.js";

const CROP_SIDE = 176;
const CROP_MARGIN = 1.35;

export function createCanvas({ bitmap }, label) {
  const { width, height } = bitmap;
  const canvas = h("canvas", { width, height, role: "img", ariaLabel: label });
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
  return canvas;
}

export function cropFace({ bitmap, scale }, [left, top, right, bottom]) {
  const side = CROP_MARGIN * scale * Math.max(right - left, bottom - top);
  const [x, y] = [left + right, top + bottom].map((sum) => (scale * sum - side) / 2);
  const canvas = h("canvas.crop", { width: CROP_SIDE, height: CROP_SIDE });
  canvas.getContext("2d").drawImage(bitmap, x, y, side, side, 0, 0, CROP_SIDE, CROP_SIDE);
  return canvas;
}

/** `width` and `height` are those of the picture that the box refers to. */
export function positionBox(element, [left, top, right, bottom], width, height) {
  Object.assign(element.style, {
    left: `${(100 * left) / width}%`,
    top: `${(100 * top) / height}%`,
    width: `${(100 * (right - left)) / width}%`,
    height: `${(100 * (bottom - top)) / height}%`,
  });
  return element;
}

/** `number` stands in for the label where there is no room for that. */
export function createBox({ box, label, number, isKnown }, width, height) {
  const caption = h("span", { dir: "auto" }, label);
  Object.assign(caption.dataset, { label, number });
  return positionBox(h(isKnown ? "div.box.known" : "div.box", {}, caption), box, width, height);
}

/** Shows the labels if all can be read, and otherwise the numbers of the list beside the photo. */
export function fitLabels(stage) {
  const captions = [...stage.querySelectorAll(".box span")];
  stage.classList.remove("crowded");
  for (const caption of captions) caption.textContent = caption.dataset.label;
  const frame = stage.getBoundingClientRect();
  const areas = captions.map((caption) => caption.getBoundingClientRect());
  const overlaps = (a, b) =>
    a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const isCrowded = areas.some(
    (area, index) =>
      area.left < frame.left ||
      area.right > frame.right ||
      areas.slice(0, index).some((other) => overlaps(area, other)),
  );
  if (isCrowded) for (const caption of captions) caption.textContent = caption.dataset.number;
  stage.classList.toggle("crowded", isCrowded);
}

/** `media` with a box for each mark. */
export function createStage(media, width, height, marks) {
  const boxes = marks.map((mark) => createBox(mark, width, height));
  const stage = h("div.stage", {}, media, boxes);
  stage.style.setProperty("--aspect", width / height);
  new ResizeObserver(() => fitLabels(stage)).observe(stage);
  return stage;
}

/** Whether the centre of the first box lies in the second. */
export function isSameFace([left, top, right, bottom], other) {
  const [x, y] = [(left + right) / 2, (top + bottom) / 2];
  return other[0] <= x && x <= other[2] && other[1] <= y && y <= other[3];
}
