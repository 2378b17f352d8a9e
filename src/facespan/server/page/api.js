// Calls to the server. Links are relative, because the page's own path holds the token.

const BUSY_TRIES = 5;

/** An error whose message is written for the user. */
export class PageError extends Error {}

/** What the server last said of the gallery. */
export const status = {};

/** It fires "status" after each refresh, "change" after each change, and "outdated" on a refusal. */
export const events = new EventTarget();

/** The version of the gallery that the user is looking at. Changes are refused on any other. */
let viewVersion = "";
export const acceptVersion = () => (viewVersion = status.version);

async function call(path, options = {}) {
  for (let tries = 1; ; tries++) {
    const response = await fetch(`api/${path}`, options).catch((error) => {
      if (error.name === "TimeoutError") throw new PageError("The server has stopped answering.");
      if (options.headers?.["If-Match"])
        throw new PageError(
          "The connection was cut, so this may not have been saved. A change is saved whole or not at all.",
        );
      throw new PageError("The server does not answer. Is “facespan serve” still running?");
    });
    if (response.ok) return response;
    if (response.status === 503 && tries < BUSY_TRIES) {
      await new Promise((resolve) => setTimeout(resolve, 1000));
      continue;
    }
    if (response.status === 401)
      throw new PageError(
        "facespan has been started again. Open the new link from its terminal. Your gallery is safe.",
      );
    if (response.status === 412) events.dispatchEvent(new Event("outdated"));
    const { error } = await response.json().catch(() => ({}));
    if (error === "busy") throw new PageError("The server is busy. Try again in a moment.");
    throw new PageError(error?.replaceAll("`", "") ?? "The server failed. Its terminal says why.");
  }
}

export const addQuery = (path, query) => `${path}?${new URLSearchParams(query)}`;

function createForm(photo) {
  if (photo.size > status.max_upload) {
    throw new PageError(`${photo.name}: larger than the limit of ${status.max_upload >> 20} MB`);
  }
  const body = new FormData();
  body.append("photo", photo, photo.name ?? "frame");
  return { method: "POST", body };
}

export const get = async (path, query, options) =>
  (await call(addQuery(path, query), options)).json();

export const upload = async (path, photo, query, options) =>
  (await call(addQuery(path, query), { ...createForm(photo), ...options })).json();

async function send(path, options) {
  const headers = { ...options.headers, "If-Match": viewVersion };
  const result = await (await call(path, { ...options, headers })).json();
  // The change stands even if the server has gone since.
  await refreshStatus().then(acceptVersion, () => {});
  events.dispatchEvent(new Event("change"));
  return result;
}

export const change = (path, fields = {}) =>
  send(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(fields),
  });

/** Starts or stops a job in the background, which leaves the user's view as it is. */
export async function control(path, method) {
  await call(path, { method });
  await refreshStatus();
}

export const enroll = (photo, query) => send(addQuery("enroll", query), createForm(photo));

export async function refreshStatus(options) {
  Object.assign(status, { settings: null }, await get("status", {}, options));
  events.dispatchEvent(new Event("status"));
}

/** A photo as the server reads it: upright, whatever its format. `scale` brings boxes onto it. */
export async function getPreview(photo, page = 1) {
  const response = await call(addQuery("preview", { page }), createForm(photo));
  const bitmap = await createImageBitmap(await response.blob());
  return { bitmap, scale: bitmap.width / response.headers.get("Photo-Width") };
}

export const getSample = async () => new File([await (await call("sample")).blob()], "group.jpg");

export const getFaceUrl = (id) => `api/faces/${id}`;

export const getPhotoUrl = (id, side, page = 1) =>
  `api/${addQuery(`library/photos/${id}/preview`, { side, page })}`;
