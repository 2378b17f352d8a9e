// A grid of any length, of which only the rows near the window are in the document.

import { h } from "./ui.js";

const MARGIN_PX = 400;

/** All items must have one height. The element gains `scrollToIndex`. */
export function createGrid(selector, items, render) {
  const list = h(selector);
  const element = h("div.virtual", {}, list);
  const rendered = new Map();
  let [columnCount, rowHeight, wasConnected] = [1, 1, false];

  function showRange(start, end) {
    for (const [index, child] of rendered) {
      if (index >= start && index < end) continue;
      child.remove();
      rendered.delete(index);
    }
    // Those that stay are not moved, which would take the focus from them.
    for (let index = end - 1; index >= start; index--) {
      if (rendered.has(index)) continue;
      const child = render(items[index], index);
      Object.assign(child, { ariaPosInSet: index + 1, ariaSetSize: items.length });
      rendered.set(index, list.insertBefore(child, rendered.get(index + 1) ?? null));
    }
  }

  function update() {
    if (!element.isConnected) {
      if (wasConnected) for (const type of ["scroll", "resize"]) removeEventListener(type, update);
      return;
    }
    wasConnected = true;
    if (!items.length) return;
    if (!rendered.size) showRange(0, 1);
    const style = getComputedStyle(list);
    const gap = parseFloat(style.rowGap);
    columnCount = style.gridTemplateColumns.split(" ").length;
    rowHeight = list.firstChild.getBoundingClientRect().height + gap;
    const rowCount = Math.ceil(items.length / columnCount);
    element.style.height = `${rowCount * rowHeight - gap}px`;
    const { top } = element.getBoundingClientRect();
    const findRow = (y) => Math.max(0, Math.min(Math.floor((y - top) / rowHeight), rowCount - 1));
    const [first, last] = [findRow(-MARGIN_PX), findRow(innerHeight + MARGIN_PX)];
    showRange(first * columnCount, Math.min((last + 1) * columnCount, items.length));
    list.style.top = `${first * rowHeight}px`;
  }

  for (const type of ["scroll", "resize"]) addEventListener(type, update, { passive: true });
  new ResizeObserver(() => requestAnimationFrame(update)).observe(element);
  return Object.assign(element, {
    scrollToIndex(index) {
      const offset = Math.floor(index / columnCount) * rowHeight;
      scrollBy(0, element.getBoundingClientRect().top + offset - 80);
    },
  });
}
