// The status page: problems, stage health, notices, example warnings and document counts.

import { buildQueryString, getJson } from "./api.js";
import { decideInBulk } from "./bulk-decisions.js";
import { h, renderButton, renderTable, replaceIfChanged, setChildren } from "./dom.js";
import { NO_TYPE, formatAge, formatCount, formatLabel, formatNumber } from "./format.js";
import { refreshOverview, startPolling, sumCounts } from "./overview.js";

const SEVERITY_BY_STATUS = {
  idle: "success",
  working: "info",
  waiting: "warning",
  stopped: "error",
};
const REFRESH_SECONDS = 5;

export async function renderStatusPage(route) {
  const [problems, stages, counts] = [h("div"), h("div"), h("div")];
  const notices = h("div", h("p.muted", "Checking…"));
  let overview;

  async function loadOverview() {
    try {
      overview = await refreshOverview();
    } catch (error) {
      if (!overview) throw error;
      const staleStages = overview.stages.map((stage) => ({ ...stage, status: "unknown" }));
      return setChildren(stages, renderStages(staleStages));
    }
    replaceIfChanged(problems, renderProblems(overview, loadOverview));
    setChildren(stages, renderStages(overview.stages));
    replaceIfChanged(counts, renderCounts(overview.counts));
  }

  async function loadNotices() {
    const renderError = (error) => [h("h2", "Notices"), h("p.callout.error", error.message)];
    replaceIfChanged(notices, await getJson("notices").then(renderNotices, renderError));
  }

  await loadOverview();
  startPolling(loadOverview, REFRESH_SECONDS, route.signal);
  // Checking the examples can be slow, so the page does not wait for it.
  loadNotices().then(() => startPolling(loadNotices, REFRESH_SECONDS, route.signal));
  return h("section.page", h("header", h("h1", "Status")), problems, stages, notices, counts);
}

function renderProblems(overview, reload) {
  function renderRetryControls(query) {
    const retryAll = () => decideInBulk("retry", query).then(reload);
    const link = h("a", { href: `#/queue${buildQueryString(query)}` }, "Show them");
    return h("span.callout-actions", link, renderButton("Retry all", retryAll));
  }
  const failedCount = sumCounts(overview.counts.filter((group) => group.state === "FAILED"));
  return [
    overview.problems.map(({ code, message, count }) =>
      h(
        "p.callout.error",
        message,
        count && renderRetryControls({ state: "NEEDS_REVIEW", reason: code }),
      ),
    ),
    failedCount > 0 &&
      h(
        "p.callout.error",
        `Processing failed for ${formatCount(failedCount, "document")}.`,
        renderRetryControls({ state: "FAILED" }),
      ),
    overview.stages
      .filter((stage) => stage.waiting_for)
      .map((stage) =>
        h("p.callout.warning", `${formatLabel(stage.stage)} is waiting: ${stage.waiting_for}`),
      ),
    !overview.scanning && h("p.callout.warning", "No virus scanner is set, so nothing is scanned."),
  ];
}

const renderStages = (stages) =>
  renderTable(
    ["Stage", "Status", "Backlog", "Oldest item", "Last active"],
    stages.map((stage) => [
      formatLabel(stage.stage),
      h(`span.badge.${SEVERITY_BY_STATUS[stage.status] ?? ""}`, formatLabel(stage.status)),
      formatNumber(stage.backlog),
      stage.oldest_since ? formatAge(stage.oldest_since) : "—",
      stage.heartbeat_at ? `${formatAge(stage.heartbeat_at)} ago` : "Never",
    ]),
  );

function renderNotices({ notices, example_warnings: warnings }) {
  const noticeRows = notices.map(({ subject, message, since }) => [
    h("bdi", subject),
    message,
    formatAge(since),
  ]);
  const warningRows = warnings.map(({ example, message }) => [h("bdi", example), message]);
  return [
    h("h2", "Notices"),
    notices.length
      ? renderTable(["About", "What is wrong", "Age"], noticeRows)
      : h("p.muted", "No file is misplaced, and no message has failed."),
    h("h2", "Examples"),
    warnings.length
      ? renderTable(["Example", "Warning"], warningRows)
      : h("p.muted", "Nothing is wrong with the examples."),
  ];
}

function renderCounts(groups) {
  const listDistinct = (key) => [...new Set(groups.map((group) => group[key]))].sort();
  function renderCount(type, state) {
    const count = sumCounts(groups.filter((group) => group.type === type && group.state === state));
    if (!count) return h("span.muted", "—");
    const query = buildQueryString({ type: type ?? NO_TYPE, state });
    return h("a", { href: `#/search${query}` }, formatNumber(count));
  }
  const states = listDistinct("state");
  const rows = listDistinct("type").map((type) => [
    type ? formatLabel(type) : "No type",
    ...states.map((state) => renderCount(type, state)),
  ]);
  const table = renderTable(["Type", ...states.map(formatLabel)], rows);
  return rows.length > 0 && [h("h2", "Documents by type and state"), table];
}
