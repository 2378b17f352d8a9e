// Marking a face that the detector missed, with a pointer or with the keyboard.

import { positionBox } from "./faces.js";
import { h } from "./ui.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const MIN_SIDE = 4;

/** Resolves to the box, in the photo's pixels; or to null if the user gives up. */
export function drawBox(stage, width, height) {
  const { promise, resolve } = Promise.withResolvers();
  const [outline, side] = [h("div.box.drawn"), Math.min(width, height)];
  const layer = h(
    "div.drawing",
    { tabIndex: 0, role: "application", ariaLabel: "The new box" },
    outline,
  );
  let [box, start] = [null, null];

  function setBox(corners) {
    const clamped = corners.map((value, i) =>
      Math.round(Math.min(Math.max(value, 0), i % 2 ? height : width)),
    );
    if (clamped[2] - clamped[0] >= MIN_SIDE && clamped[3] - clamped[1] >= MIN_SIDE)
      positionBox(outline, (box = clamped), width, height);
  }
  function locatePointer({ clientX, clientY }) {
    const frame = layer.getBoundingClientRect();
    return [
      ((clientX - frame.left) * width) / frame.width,
      ((clientY - frame.top) * height) / frame.height,
    ];
  }
  layer.onpointerdown = (event) => {
    layer.setPointerCapture(event.pointerId);
    [start, box] = [locatePointer(event), null];
  };
  layer.onpointermove = (event) => {
    if (!start) return;
    const [[x, y], [startX, startY]] = [locatePointer(event), start];
    setBox([Math.min(x, startX), Math.min(y, startY), Math.max(x, startX), Math.max(y, startY)]);
  };
  layer.onpointerup = () => (box ? resolve(box) : (start = null));
  layer.onkeydown = (event) => {
    if (!(event.key in ARROWS || event.key === "Enter" || event.key === "Escape")) return;
    event.preventDefault();
    event.stopPropagation();
    if (!(event.key in ARROWS) || !box) return resolve(event.key === "Enter" ? box : null);
    const step = ARROWS[event.key].map((direction) => (direction * side) / 50);
    setBox(box.map((value, i) => value + (i > 1 || !event.shiftKey ? step[i % 2] : 0)));
  };
  setBox([-1, -1, 1, 1].map((sign, i) => (i % 2 ? height : width) / 2 + (sign * side) / 10));
  stage.append(layer);
  layer.focus();
  return promise.finally(() => layer.remove());
}
