// Faces from the library: open their photos, or select many to name, move or reject.

import * as api from "./api.js";
import { createGrid } from "./grid.js";
import { createNameField } from "./names.js";
import * as ui from "./ui.js";
import { reportChange } from "./undo.js";
import { openViewer } from "./viewer.js";

const { h, formatCount } = ui;
const MAX_PICTURED = 8;

/** Each face is [id, photo id, file name]. `rejection` labels that button, if it is offered. */
export function renderSheet(screen, faces, { rejection } = {}) {
  const [selected, bar] = [new Set(), h("div.selection", { hidden: true })];
  const listIds = () => [...selected].map((index) => faces[index][0]);
  let lastIndex = 0;

  async function reject() {
    const outcome = await api.change("reject", { faces: listIds() });
    reportChange(`Rejected ${formatCount(selected.size, "face")}.`, outcome);
    screen.refresh();
  }

  function name() {
    const field = createNameField({ autofocus: true });
    async function submit() {
      const outcome = await api.change("name", { face: listIds(), name: field.value });
      reportChange(`Named ${formatCount(selected.size, "face")} ${field.value}.`, outcome);
      screen.refresh();
    }
    const pictures = listIds()
      .slice(0, MAX_PICTURED)
      .map((id) => ui.renderPicture(api.getFaceUrl(id)));
    const hint = h("small.muted", {}, "A new name, or that of the person to move them to.");
    const content = [
      h("div.strip", {}, pictures),
      h("label.field", {}, "Who is this?", field, hint),
    ];
    return ui.openDialog(`Name ${formatCount(selected.size, "face")}`, content, {
      verb: "Name",
      submit,
    });
  }

  function select(indices, isSelected) {
    for (const index of indices) selected[isSelected ? "add" : "delete"](index);
    for (const box of grid.querySelectorAll("input")) box.checked = selected.has(Number(box.value));
    count.textContent = `${selected.size.toLocaleString("en")} selected`;
    bar.hidden = !selected.size;
  }

  function renderTile([id, , fileName], index) {
    const onclick = ({ target, shiftKey }) => {
      const [first, last] = [shiftKey ? lastIndex : index, index].sort((a, b) => a - b);
      select([...faces.keys()].slice(first, last + 1), target.checked);
      lastIndex = index;
    };
    const open = () =>
      openViewer(
        screen,
        faces.map(([face, photo]) => ({ photo, face })),
        index,
      );
    return h(
      "li.tile",
      {},
      h(
        "button.plain",
        { title: fileName, onclick: open },
        ui.renderPicture(api.getFaceUrl(id), `Open ${fileName}`),
      ),
      h("input.corner", {
        type: "checkbox",
        value: index,
        checked: selected.has(index),
        ariaLabel: `Select ${fileName}`,
        onclick,
      }),
    );
  }

  const [grid, count] = [createGrid("ul.tiles.small", faces, renderTile), h("span")];
  ui.fill(
    bar,
    count,
    ui.renderButton("Name or move", name, ".primary"),
    rejection && ui.renderButton(rejection, reject),
    ui.renderButton("All", () => select(faces.keys(), true), ".quiet"),
    ui.renderButton("None", () => select([...selected], false), ".quiet"),
  );
  // In a long sheet the bar is many tab stops away.
  grid.onkeydown = (event) => {
    if (event.key !== "Enter" || event.target.type !== "checkbox" || !selected.size) return;
    event.preventDefault();
    bar.querySelector("button").focus();
  };
  const order = rejection ? "the least sure last" : "the clearest first";
  const about = `${formatCount(faces.length, "face")}, ${order}. Open one to see its photo, or tick some; Shift ticks a range, and Enter goes to the actions.`;
  return [h("p.muted", {}, about), grid, bar];
}
