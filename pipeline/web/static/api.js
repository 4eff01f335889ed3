// The JSON API client. A failed request throws ApiError with the server's message.

export class ApiError extends Error {
  // `status` is 0 if no response arrived. `entries` lists the invalid values of a correction.
  constructor(message, status, entries = []) {
    super(message);
    this.status = status;
    this.entries = entries;
  }
}

export function buildQueryString(parameters) {
  const entries = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  return entries.length ? `?${new URLSearchParams(entries)}` : "";
}

// `path` is relative to /api/, and `options` are those of fetch.
export async function sendRequest(path, options) {
  let response, text;
  try {
    response = await fetch(`/api/${path}`, options);
    text = await response.text();
  } catch {
    throw new ApiError("Mailroom cannot be reached, or your sign-in has expired.", 0);
  }
  const body = await Promise.try(JSON.parse, text).catch(() => null);
  if (response.ok && body) return body;
  const message = body?.error ?? `The server responded with status ${response.status}.`;
  throw new ApiError(message, response.status, body?.entries);
}

export const getJson = (path, query = {}, options = {}) =>
  sendRequest(path + buildQueryString(query), options);

export const postJson = (path, body) =>
  sendRequest(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });

export const getDocument = (id) => getJson(`documents/${encodeURIComponent(id)}`);

export const postDecision = (doc, decision, details) =>
  postJson(`documents/${doc.id}/${decision}`, { version: doc.version, ...details });

export const uploadFile = (file, name, supersedes) =>
  sendRequest(`uploads${buildQueryString({ name, supersedes })}`, {
    method: "POST",
    headers: { "Content-Type": "application/octet-stream" },
    body: file,
  });

export const getPageImageUrl = (doc, page) => `/api/documents/${doc.id}/pages/${page}`;
