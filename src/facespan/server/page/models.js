// The offer to use the pretrained models, and their download. It runs on the server, so it lasts
// through a reload, and its bar lies outside the screens, so that its end disturbs none of them.

import * as api from "./api.js";
import * as ui from "./ui.js";

const { h } = ui;
const POLL_MS = 400;
const bar = document.getElementById("download");
const progress = h("progress", { ariaLabel: "Download" });
let [shownState, timer] = [null, null];

export const hasUsableModel = () =>
  api.status.has_models && (!api.status.settings || Boolean(api.status.settings.model));

/** Nothing is offered where the user has chosen another method. */
const isOffered = () =>
  !hasUsableModel() &&
  (api.status.is_demo || (api.status.settings?.method ?? "default") === "default");

export const startDownload = () => api.control("models", "POST");

export const getDownloadLabel = () =>
  api.status.has_models ? "Use the models" : `Fetch the models (${api.status.model_megabytes} MB)`;

function renderOffer(error) {
  const text = api.status.settings?.model
    ? "This gallery’s pretrained models are not on this computer."
    : "Without the pretrained models, most people in everyday photos stay unknown.";
  const message = h("span", { role: error ? "alert" : null }, error ? ui.toSentence(error) : text);
  return [message, ui.renderButton(getDownloadLabel(), startDownload)];
}

api.events.addEventListener("status", () => {
  const { status, done, total, error } = api.status.download;
  const state = status === "running" ? status : isOffered() && `${getDownloadLabel()} ${error}`;
  if (state === "running") {
    if (done < total) Object.assign(progress, { max: total, value: done });
    else progress.removeAttribute("value");
    clearTimeout(timer);
    timer = setTimeout(() => api.refreshStatus().catch(() => {}), POLL_MS);
  }
  if (state === shownState) return;
  if (shownState === "running" && status === "done") {
    ui.showToast("The gallery now uses the pretrained models.");
    api.events.dispatchEvent(new Event("models"));
  }
  const cancel = ui.renderButton("Cancel", () => api.control("models", "DELETE"));
  const running = [h("span", {}, "Fetching the models…"), progress, cancel];
  ui.fill(bar, state === "running" ? running : state && renderOffer(error)).hidden = !state;
  shownState = state;
});
