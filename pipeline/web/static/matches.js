// The text and the page positions that a search query matches.

import { getJson } from "./api.js";
import { h } from "./dom.js";
import { formatLabel } from "./format.js";

// Resolves to { boxes, position }, or to undefined if there is no query or the request fails.
export async function fetchMatches(id, query) {
  if (query) return getJson(`documents/${id}/matches`, { q: query }).catch(() => {});
}

export function renderMatch({ near, text, words, field }) {
  const tokens = text
    .split(" ")
    .map((token, index) => [index > 0 && " ", words.includes(token) ? h("mark", token) : token]);
  return h(
    "div.snippet",
    near && h("span.badge", "Near match"),
    field && h("span.muted", `${formatLabel(field)}:`),
    h("bdi", tokens),
  );
}

export const renderTruncationNotice = () =>
  h(
    "p.callout.warning",
    "A query word is part of too many others, so near matches may be missing. Type more of it.",
  );
