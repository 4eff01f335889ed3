// Workers apply a decision after the reviewer has moved on. A banner reports a document that
// needs review again, until someone decides it.

import { getDocument } from "./api.js";
import { h, renderButton } from "./dom.js";
import {
  WAITING_STATES,
  formatFinding,
  getBlockingFindings,
  getDocumentHref,
  renderTitle,
} from "./format.js";
import { refreshOverview, startPolling } from "./overview.js";

const STORAGE_KEY = "watched-documents";
const MAX_WATCHED_DOCUMENTS = 20;
const BANNER_REFRESH_SECONDS = 5;
// { action, acceptedMessages } by document id. It is stored, so that it survives a reload.
const watchById = new Map(JSON.parse(sessionStorage.getItem(STORAGE_KEY)) ?? []);
const bannerById = new Map();

// `result` is the document that `decision` on `decidedDoc` produced.
export function watchDocument(result, action, decidedDoc, decision) {
  const isApproval = ["approve", "example"].includes(decision);
  const acceptedMessages = isApproval ? decidedDoc.findings.map(({ message }) => message) : [];
  watchById.set(result.id, { action, acceptedMessages });
  if (watchById.size > MAX_WATCHED_DOCUMENTS) unwatchDocument(watchById.keys().next().value);
  storeWatches();
}

export function unwatchDocument(id) {
  watchById.delete(id);
  bannerById.get(id)?.remove();
  bannerById.delete(id);
  storeWatches();
}

export function startWatching() {
  startPolling(() => checkDocuments((id) => !bannerById.has(id)), 1);
  startPolling(() => checkDocuments((id) => bannerById.has(id)), BANNER_REFRESH_SECONDS);
}

async function checkDocuments(isSelected) {
  for (const id of [...watchById.keys()].filter(isSelected)) {
    const doc = await getDocument(id).catch((error) => {
      if (error.status === 404) unwatchDocument(id);
    });
    if (!doc || doc.working || !watchById.has(id)) continue;
    // A rejection is reported only if it was automatic.
    const isRejected = doc.state === "REJECTED" && !["rejected", "retracted"].includes(doc.reason);
    if (doc.superseded_by || !(isRejected || WAITING_STATES.includes(doc.state)))
      unwatchDocument(id);
    else showBanner(doc, watchById.get(id));
    await refreshOverview();
  }
}

function showBanner(doc, { action, acceptedMessages }) {
  const findings = getBlockingFindings(doc);
  // The message of a finding that an earlier approval accepted has a suffix.
  const isNew = ({ code, message }) =>
    code !== "needs-approval" && !acceptedMessages.some((accepted) => accepted.startsWith(message));
  const finding = findings.find(isNew) ?? findings[0];
  const banner = h(
    "div.banner",
    h(
      "p",
      h("strong", renderTitle(doc), ` came back after you ${action}. `),
      finding && formatFinding(finding),
    ),
    h("a", { href: getDocumentHref(doc.id, { state: "waiting", order: "oldest" }) }, "Open it"),
    renderButton("Dismiss", () => unwatchDocument(doc.id), { style: "subtle" }),
  );
  const previousBanner = bannerById.get(doc.id);
  if (previousBanner?.textContent === banner.textContent) return;
  bannerById.set(doc.id, banner);
  if (previousBanner) previousBanner.replaceWith(banner);
  else document.getElementById("banners").append(banner);
}

function storeWatches() {
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify([...watchById]));
}
