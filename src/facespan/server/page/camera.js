// The browser's camera, with live names.

import * as api from "./api.js";
import { enrollPhotos } from "./enroll.js";
import { createBox, fitLabels } from "./faces.js";
import { describeResult } from "./try.js";
import * as ui from "./ui.js";

const { h } = ui;
const FRAME_MS = 1000 / 15;
const RETRY_MS = 1000;
const TIMEOUT_MS = 2000;
const SENT_SIDE = 640;
const CAUSES = {
  NotAllowedError:
    "The browser may not use the camera. Allow it in the site’s settings, and try again.",
  NotFoundError: "No camera was found.",
  NotReadableError: "The camera could not be started. Another program may be using it.",
};

export async function renderCamera(screen) {
  const content = h("div");
  Object.assign(screen, { isAutoRefreshed: false, isStateless: true });

  function showIdleState(problem) {
    const start = ui.renderButton(
      "Start the camera",
      () => watch(screen, content, showIdleState).catch(showIdleState),
      ".primary",
    );
    const text = "Its frames go to facespan alone, and none is stored unless you enrol it.";
    const error = problem && ui.renderNotice(CAUSES[problem.name] ?? ui.describeError(problem));
    ui.fill(content, error, ui.renderEmpty("The camera is off", text, start));
    start.focus();
  }

  showIdleState();
  return [
    ui.renderHeading("Camera", "Names as people appear. A printed photo passes too."),
    content,
  ];
}

async function watch(screen, content, showIdleState) {
  if (!navigator.mediaDevices)
    throw new api.PageError("Browsers offer the camera only on localhost, or over HTTPS.");
  const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "user" } });
  const [track] = stream.getVideoTracks();
  const isOn = () => !screen.isClosed && track.readyState === "live";
  const video = h("video", {
    srcObject: stream,
    muted: true,
    playsInline: true,
    ariaLabel: "The camera’s picture",
  });
  const [boxes, list] = [h("div"), h("ul.results", { ariaLive: "polite" })];
  const stage = h("div.stage.mirrored", {}, video, boxes);
  let [listed, problem] = [null, null];

  const add = ui.renderButton(
    "Enrol whoever is here",
    async () => {
      const frame = await captureFrame(video, Infinity, 0.95);
      await enrollPhotos([new File([frame.blob], "camera.jpg")]);
    },
    ".primary",
  );
  const stop = ui.renderButton("Stop", () => track.stop());
  track.onended = () => (problem = new api.PageError("The camera was disconnected."));

  /** The list is redrawn only when it changes, so that a screen reader is not flooded. */
  function announce(key, ...rows) {
    if (key !== listed) ui.fill(list, rows);
    listed = key;
  }

  async function identifyFrame(name) {
    stage.style.setProperty("--aspect", video.videoWidth / video.videoHeight);
    if (!api.status.people)
      return announce(
        "nobody",
        h("li.muted", {}, "Nobody is enrolled yet. Face the camera, and enrol yourself."),
      );
    const { blob, width, height } = await captureFrame(video, SENT_SIDE, 0.85);
    // Names from an old frame must not stay on whoever is there now.
    const options = { signal: AbortSignal.timeout(TIMEOUT_MS) };
    const faces = (await api.upload(`cameras/${name}`, blob, {}, options)).reverse();
    const mirrored = ([left, top, right, bottom]) => [width - right, top, width - left, bottom];
    ui.fill(
      boxes,
      faces.map(({ box, name }, index) => {
        const mark = {
          box: mirrored(box),
          label: name ?? "Unknown",
          number: index + 1,
          isKnown: name,
        };
        return createBox(mark, width, height);
      }),
    );
    fitLabels(stage);
    const row = (face, index) =>
      h(
        "li.card",
        {},
        h("span.number", {}, `${index + 1}`),
        h(
          "div",
          {},
          h("strong", { dir: "auto" }, face.name ?? "Unknown"),
          !face.name && h("small.muted", {}, describeResult({ reason: face.reason })),
        ),
      );
    announce(
      JSON.stringify(faces.map((face) => face.name ?? face.reason)),
      faces.length ? faces.map(row) : h("li.muted", {}, "Nobody is in view."),
    );
  }

  try {
    ui.fill(
      content,
      h("div.split", {}, stage, h("div", {}, h("div.actions", {}, add, stop), list)),
    );
    add.focus();
    await video.play();
    const name = `page-${crypto.randomUUID()}`;
    // One frame is under way at a time, so a slow server gets fewer frames, and never old ones.
    while (isOn()) {
      let due = performance.now() + FRAME_MS;
      if (!document.hidden) {
        await identifyFrame(name).catch((error) => {
          ui.fill(boxes);
          const text = `${ui.describeError(error)} No names are shown meanwhile.`;
          announce(text, h("li", {}, ui.renderNotice(text)));
          due += RETRY_MS;
        });
      }
      await new Promise((resolve) => setTimeout(resolve, due - performance.now()));
    }
  } finally {
    track.stop();
  }
  showIdleState(problem);
}

async function captureFrame(video, longestSide, quality) {
  const zoom = Math.min(1, longestSide / Math.max(video.videoWidth, video.videoHeight));
  const [width, height] = [video.videoWidth, video.videoHeight].map((side) =>
    Math.round(zoom * side),
  );
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d").drawImage(video, 0, 0, width, height);
  return { blob: await canvas.convertToBlob({ type: "image/jpeg", quality }), width, height };
}
