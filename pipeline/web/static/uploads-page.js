// The uploads page: which files arrived, were already there, were skipped or failed.

import { getJson } from "./api.js";
import { h, renderButton, renderEmptyState, renderTable, setChildren } from "./dom.js";
import { formatLabel, formatNumber, formatTimestamp } from "./format.js";
import { startPolling } from "./overview.js";
import { clearEntries, compareFailedFirst, listEntries, saveEntry } from "./upload-log.js";
import { hasFile, selectFileAgain, sendEntries } from "./upload.js";

const SEVERITY_BY_STATUS = {
  failed: "error",
  pending: "info",
  arrived: "success",
  "already-there": "",
  skipped: "",
};
const MAX_ROWS = 500;
const MAX_CHECKS_PER_SECOND = 5;

export async function renderUploadsPage({ signal }) {
  const content = h("div");
  let renderedJson;
  function render() {
    const entries = listEntries().sort(compareFailedFirst);
    if (JSON.stringify(entries) === renderedJson) return;
    renderedJson = JSON.stringify(entries);
    const emptyState = renderEmptyState("No uploads yet", "Drop files or directories on any page.");
    setChildren(content, entries.length ? renderEntries(entries) : emptyState);
  }
  render();
  startPolling(async () => render(), 0.5, signal);
  startPolling(checkForDuplicates, 1, signal);
  const header = h("header", h("h1", "Uploads"), h("p.muted", "From this browser"));
  return h("section.page", header, content);
}

// The same bytes under another name are recognized only when a worker ingests the file.
async function checkForDuplicates() {
  const entries = listEntries().filter(
    ({ status, isChecked }) => status === "arrived" && !isChecked,
  );
  for (const entry of entries.slice(-MAX_CHECKS_PER_SECOND)) {
    const { documents } = await getJson("documents", { upload_id: entry.uploadId, limit: 1 });
    const upload = documents.find((doc) => doc.id === entry.uploadId);
    if (upload?.state === "UPLOADED") continue;
    const duplicate = upload?.state === "DUPLICATE" && {
      status: "already-there",
      message: upload.findings[0]?.message,
    };
    saveEntry({ ...entry, ...duplicate, isChecked: true });
  }
}

function renderEntries(entries) {
  const entriesByStatus = Object.groupBy(entries, (entry) => entry.status);
  const totals = Object.keys(SEVERITY_BY_STATUS)
    .filter((status) => status in entriesByStatus)
    .map((status) =>
      renderStatusBadge(status, `: ${formatNumber(entriesByStatus[status].length)}`),
    );
  const retryableEntries = (entriesByStatus.failed ?? []).filter(hasFile);
  const actions = [
    retryableEntries.length > 0 &&
      renderButton("Retry all failed", () => sendEntries(retryableEntries)),
    renderButton("Clear list", clearEntries),
  ];
  return [
    h("div.list-toolbar", h("div", totals, h("span.bulk-actions", actions))),
    renderTable(
      ["File", "Outcome", "Details", "When"],
      entries.slice(0, MAX_ROWS).map(renderEntry),
    ),
    entries.length > MAX_ROWS && h("p.muted", `The first ${MAX_ROWS} are shown, failures first.`),
  ];
}

const renderStatusBadge = (status, suffix) =>
  h(`span.badge.${SEVERITY_BY_STATUS[status]}`, formatLabel(status), suffix);

function renderEntry(entry) {
  const name = h("bdi", entry.name);
  const retryButton = hasFile(entry)
    ? renderButton("Retry", () => sendEntries([entry]))
    : renderButton("Choose it again", () => selectFileAgain(entry));
  return [
    entry.uploadId ? h("a", { href: `#/search?upload_id=${entry.uploadId}` }, name) : name,
    renderStatusBadge(entry.status),
    [entry.message, entry.status === "failed" && [" ", retryButton]],
    formatTimestamp(entry.at),
  ];
}
