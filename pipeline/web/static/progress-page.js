// The progress page: page counts overall and for each upload, and the share without review.

import { getJson } from "./api.js";
import { h, renderEmptyState, renderTable, replaceIfChanged } from "./dom.js";
import { formatCount, formatNumber, formatPercent, formatTimestamp } from "./format.js";
import { startPolling } from "./overview.js";

const REFRESH_SECONDS = 3;
// The report counts every document, so a slow one is requested less often.
const COOLDOWN_FACTOR = 5;
const HEADINGS = ["Pages in", "Done", "Published", "Waiting", "Pages a minute", "Time left"];

export async function renderProgressPage({ query, signal }) {
  const content = h("div");
  let nextLoadTime;
  async function loadReport() {
    const startTime = Date.now();
    replaceIfChanged(content, renderReport(await getJson("progress", { after: query.after })));
    nextLoadTime = Date.now() + COOLDOWN_FACTOR * (Date.now() - startTime);
  }
  await loadReport();
  startPolling(async () => Date.now() > nextLoadTime && loadReport(), REFRESH_SECONDS, signal);
  return h("section.page", h("header", h("h1", "Progress")), content);
}

function renderReport({ overall, history, uploads, next }) {
  if (!overall.pages) return renderEmptyState("No uploads yet", "Drop files on any page.");
  const figures = formatFigures(overall).map((text, index) =>
    h("div", h("dt.muted", HEADINGS[index]), h("dd", text)),
  );
  const rows = uploads.map((upload) => [
    [
      h("a", { href: `#/search?upload_id=${upload.id}` }, h("bdi", { dir: "ltr" }, upload.source)),
      renderBar(upload),
    ],
    ...formatFigures(upload),
  ]);
  const share = overall.share_without_review;
  return [
    h("dl.figures", figures),
    renderBar(overall),
    h("h2", "Published without review", share !== null && `: ${formatPercent(share)}`),
    renderChart(history),
    h("h2", "Uploads"),
    renderTable(["Upload", ...HEADINGS], rows),
    next && h("div.add-controls", h("a.button", { href: `#/progress?after=${next}` }, "Older")),
  ];
}

const formatFigures = (progress) => [
  ...[progress.pages, progress.done, progress.published, progress.waiting].map(formatNumber),
  progress.pages_per_minute ? formatNumber(progress.pages_per_minute) : "—",
  formatTimeLeft(progress.seconds_left),
];

function formatTimeLeft(seconds) {
  if (!seconds) return seconds === null ? "Unknown" : "—";
  if (seconds < 60) return `${seconds} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function renderBar({ pages, done, published, waiting }) {
  const counts = { success: published, warning: waiting, other: done - published - waiting };
  const segments = Object.entries(counts).map(([severity, count]) => {
    const segment = h(`span.${severity}`);
    segment.style.width = `${(100 * count) / (pages || 1)}%`;
    return segment;
  });
  const label = `${published} published and ${waiting} waiting of ${formatCount(pages, "page")}`;
  return h("div.progress-bar", { role: "img", "aria-label": label, title: label }, segments);
}

function renderChart(history) {
  const columns = history.map(({ start, published, waiting, share_without_review: share }) => {
    if (share === null) return h("div");
    const pageCount = formatCount(published + waiting, "page");
    const label = `${formatTimestamp(start)}: ${formatPercent(share)} of ${pageCount}`;
    const bar = h("span");
    bar.style.height = `${100 * share}%`;
    return h("div", { role: "img", "aria-label": label, title: label }, bar);
  });
  const times = new Set([history[0], history.at(-1)].map(({ start }) => formatTimestamp(start)));
  const renderAxis = (name, labels) =>
    h(
      `div.${name}.muted`,
      labels.map((label) => h("small", label)),
    );
  return h(
    "figure.chart",
    renderAxis("y-axis", ["100%", "50%", "0%"]),
    h("div.columns", columns),
    renderAxis("x-axis", [...times]),
    h("figcaption.muted", "Of the published and waiting pages, by their time of arrival."),
  );
}
