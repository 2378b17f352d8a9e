// The parts that every screen is made of. Text only ever becomes text nodes.

import { PageError } from "./api.js";

const TOAST_MS = 8000;

/** An element, from a tag with classes such as "p.notice.error", properties and children. */
export function h(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key === "list") element.setAttribute(key, value);
    else element[key] = value;
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const formatCount = (number, noun, plural = `${noun}s`) =>
  `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;

export const toSentence = (text) =>
  text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");

export const getFileName = (path) => path.split(/[\\/]/).at(-1);

export const renderHeading = (title, about, ...actions) =>
  h(
    "div.heading",
    {},
    h("div", {}, h("h1", { tabIndex: -1, dir: "auto" }, title), about && h("p.muted", {}, about)),
    h("div.actions", {}, actions),
  );

export const renderSpinner = (text) => h("p.waiting", { role: "status" }, text);

/** Only our own messages are shown. Any other is for the console. */
export function describeError(error) {
  if (error instanceof PageError) return error.message;
  console.error(error);
  return "That did not work. Reload the page, and try again.";
}

export const renderNotice = (text) => h("p.notice.error", { role: "alert" }, text);

export const renderError = (error) => renderNotice(describeError(error));

export const renderEmpty = (title, text, ...actions) =>
  h("div.empty", {}, h("h2", {}, title), h("p.muted", {}, text), h("div.actions", {}, actions));

/** A warning stays until it is dismissed, or the gallery changes. */
export function showToast(text, { isWarning = false, action } = {}) {
  const close = h("button.quiet", { ariaLabel: "Dismiss", onclick: () => note.remove() }, "×");
  const note = h(isWarning ? "p.toast.warning" : "p.toast", {}, h("span", {}, text), action, close);
  const toasts = document.getElementById("toasts");
  toasts.querySelector(isWarning ? ".warning" : ".toast:not(.warning)")?.remove();
  toasts.append(note);
  if (!isWarning) setTimeout(() => note.remove(), TOAST_MS);
}

export const clearToasts = () => fill(document.getElementById("toasts"));

const showErrorToast = (error) => showToast(describeError(error), { isWarning: true });

export function showNotes({ notes = [], errors = [] }) {
  const all = [...errors, ...notes];
  if (all.length) showToast(all.join("\n"), { isWarning: true });
}

/** Runs `work` once at a time, and shows on `control` that it is under way. */
export async function runBusy(control, work, report = showErrorToast) {
  if (control.ariaBusy === "true") return;
  control.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    report(error);
  } finally {
    control.ariaBusy = null;
  }
}

export function renderButton(label, work, kind = "") {
  const element = h(`button${kind}`, { type: "button" }, label);
  element.onclick = () => runBusy(element, work);
  return element;
}

/**
 * Resolves to whether it was submitted. It stays open if `submit` throws or returns false.
 * Enter submits it, unless it `isRisky`: then Cancel has the focus.
 */
export function openDialog(title, content, { verb, submit, kind = ".primary", isRisky } = {}) {
  const problem = h("div");
  const confirm = verb && h(`button${kind}`, {}, verb);
  const cancel = h(
    "button",
    { type: "button", onclick: () => element.close() },
    verb ? "Cancel" : "Close",
  );
  const form = h(
    "form",
    {},
    h("h2", {}, title),
    content,
    problem,
    h("div.actions", {}, cancel, confirm),
  );
  const element = h("dialog", { ariaLabel: title }, form);
  let working = Promise.resolve();
  let isDone = false;
  async function attempt() {
    fill(problem);
    isDone = (await submit?.()) !== false;
    if (isDone) element.close();
  }
  function report(error) {
    if (element.open) fill(problem, renderError(error));
    else showErrorToast(error);
  }
  form.onsubmit = (event) => {
    event.preventDefault();
    if (confirm && confirm.ariaBusy !== "true") working = runBusy(confirm, attempt, report);
  };
  if (confirm && !isRisky && !form.querySelector("[autofocus]")) confirm.autofocus = true;
  cancel.autofocus = Boolean(isRisky);
  document.body.append(element);
  element.showModal();
  return new Promise((resolve) => {
    element.onclose = async () => {
      element.remove();
      await working;
      resolve(isDone);
    };
  });
}

export const confirmErasure = (title, text, verb, submit) =>
  openDialog(title, h("p", {}, text), { verb, submit, kind: ".danger", isRisky: true });

export function closeDialogs() {
  for (const element of document.querySelectorAll("dialog")) element.close();
}

export const renderPicture = (src, alt = "") =>
  h("img", {
    loading: "lazy",
    src,
    alt,
    draggable: false,
    onerror: ({ target }) => target.src.endsWith("/missing.svg") || (target.src = "missing.svg"),
  });

export const renderLink = (href, label, kind = "") => h(`a${kind}`, { href }, label);

export const formatTime = (seconds) =>
  `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

/** From ISO 8601, in the browser's language. */
export const formatDate = (date, options = { dateStyle: "medium" }) =>
  date ? new Date(`${date.slice(0, 10)}T12:00`).toLocaleDateString(undefined, options) : "No date";

export function choosePhotos(label, take, { multiple = true, kind = ".primary" } = {}) {
  const input = h("input", {
    type: "file",
    multiple,
    hidden: true,
    accept: "image/*,.heic,.pgm,.ppm",
  });
  input.onchange = () => {
    const files = [...input.files];
    input.value = "";
    if (files.length) take(files);
  };
  return [h(`button${kind}`, { type: "button", onclick: () => input.click() }, label), input];
}
