// The library's unnamed groups and faces.

import * as api from "./api.js";
import { renderFolders, renderProgress } from "./folders.js";
import { createGrid } from "./grid.js";
import { getDownloadLabel, hasUsableModel, startDownload } from "./models.js";
import { confirmMerge, getPersonLink, createNameField, rememberName } from "./names.js";
import { renderReview } from "./review.js";
import { renderSheet } from "./sheet.js";
import * as ui from "./ui.js";
import { reportChange } from "./undo.js";

const { h, formatCount } = ui;

export async function renderLibrary(screen) {
  const title = ui.renderHeading(
    "Library",
    "Sort a folder of photos by person. No photo is moved or changed.",
  );
  if (api.status.settings?.cropped)
    return [
      title,
      ui.renderEmpty("This gallery holds face crops", "Scan a library into a gallery of its own."),
    ];
  if (!hasUsableModel()) {
    const text =
      "They are OpenCV’s YuNet and SFace, which are free to use. They run on this computer.";
    const isOffered = !document.getElementById("download").hidden;
    const fetch = !isOffered && ui.renderButton(getDownloadLabel(), startDownload);
    return [title, ui.renderEmpty("Sorting a library needs the pretrained models", text, fetch)];
  }
  const progress = await api.get("scan");
  if (progress.status === "running") return [title, renderProgress(screen, progress)];
  const folders = renderFolders(screen, progress);
  return [title, folders, api.status.folders.length > 0 && (await renderGroups())];
}

async function renderGroups() {
  const groups = await api.get("library/groups");
  // Only the card changes, so that the user keeps their position in a long list.
  const [title, outcomes] = [h("h2"), new Map()];
  const showCount = () =>
    ui.fill(title, formatCount(groups.length - outcomes.size, "unnamed group"));

  function renderCard(group) {
    const [number, , [face]] = group;
    function replaceCard(...content) {
      outcomes.set(number, content);
      ui.fill(card, card.firstChild, h("p.done", {}, content));
      card.nextElementSibling?.querySelector("input")?.focus();
      showCount();
    }
    async function ignore() {
      await api.change("ignore", { groups: [number] });
      reportChange(`Ignoring group ${number}.`);
      replaceCard("Ignored");
    }
    const onNamed = (name) => replaceCard("Named ", ui.renderLink(getPersonLink(name), name));
    const controls = outcomes.has(number)
      ? h("p.done", {}, outcomes.get(number))
      : renderNameForm(number, face, onNamed, ui.renderButton("Ignore", ignore, ".quiet"));
    const card = renderGroupCard(group, controls);
    return card;
  }

  const none = ui.renderEmpty(
    "Nobody is left to name",
    "A group needs two photos of one person. Those whom you have named are under People.",
    ui.renderLink("#/people", "See people", ".button"),
  );
  const links = h(
    "div.actions",
    {},
    ui.renderLink("#/library/review", "Review", ".button"),
    ui.renderLink("#/library/ungrouped", "Faces in no group", ".button"),
    ui.renderLink("#/library/ignored", "Ignored groups", ".button"),
  );
  const cards = groups.length ? createGrid("ul.cards", groups, renderCard) : none;
  return h("section", {}, h("div.heading", {}, showCount(), links), cards);
}

function renderGroupCard([number, size, faces], controls) {
  const pictures = h(
    "span.strip",
    {},
    faces.map((id) => ui.renderPicture(api.getFaceUrl(id))),
  );
  const caption = h(
    "span.caption",
    {},
    h("strong", {}, `Group ${number}`),
    h("span.muted", {}, formatCount(size, "face")),
  );
  return h("li.card", {}, h("a", { href: `#/library/${number}` }, pictures, caption), controls);
}

function renderNameForm(number, face, onNamed, ...others) {
  const field = createNameField({
    placeholder: "Who is this?",
    ariaLabel: `Name of group ${number}`,
  });
  const [save, portrait] = [h("button.primary", {}, "Name"), api.getFaceUrl(face)];
  async function nameGroup() {
    let stored;
    await confirmMerge(field.value, `group ${number}`, portrait, async (name) => {
      const outcome = await api.change("name", { group: number, name });
      reportChange(`Named group ${number} ${name}.`, outcome);
      rememberName((stored = name), portrait);
    });
    if (stored) onNamed(stored);
  }
  const onsubmit = (event) => (event.preventDefault(), ui.runBusy(save, nameGroup));
  return h("form.row", { onsubmit }, field, save, others);
}

export async function renderGroup(screen, item) {
  const back = ui.renderLink("#/library", "Library", ".back");
  if (!api.status.folders.length) return renderLibrary(screen);
  if (item === "ignored")
    return [back, ui.renderHeading("Ignored groups"), await renderIgnored(screen)];
  if (item === "review") return [back, ui.renderHeading("Review"), await renderReview(screen)];
  if (item === "ungrouped") {
    const faces = await api.get("library/faces");
    const none = ui.renderEmpty("There are none", "Every unnamed face is in a group.");
    return [
      back,
      ui.renderHeading("Faces in no group"),
      faces.length ? renderSheet(screen, faces) : none,
    ];
  }
  const number = Number(item);
  const faces = /^\d{1,15}$/.test(item) ? await api.get("library/faces", { group: number }) : [];
  if (!faces.length) {
    const text = "It has been named, or has too few faces left.";
    return [back, ui.renderHeading(`Group ${item}`), ui.renderEmpty("No such unnamed group", text)];
  }
  const form = renderNameForm(number, faces[0][0], (name) => location.replace(getPersonLink(name)));
  return [
    back,
    ui.renderHeading(`Group ${number}`, null, form),
    renderSheet(screen, faces, { rejection: "Not this person" }),
  ];
}

async function renderIgnored(screen) {
  const groups = await api.get("library/groups", { ignored: true });
  if (!groups.length)
    return ui.renderEmpty(
      "No group is ignored",
      "Ignore a group to keep passers-by out of the list.",
    );
  const restore = (number) => async () => {
    await api.change("ignore", { groups: [number], undo: true });
    reportChange(`Group ${number} is listed again.`);
    screen.refresh();
  };
  return createGrid("ul.cards", groups, (group) =>
    renderGroupCard(group, ui.renderButton("Stop ignoring", restore(group[0]))),
  );
}
