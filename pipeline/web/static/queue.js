// The queue: documents that wait for a reviewer, oldest first, with filters and their counts.

import { buildQueryString } from "./api.js";
import { h, renderEmptyState, renderKey, setChildren } from "./dom.js";
import { WAITING_STATES, formatAge, formatCount, formatLabel, formatNumber } from "./format.js";
import { createDocumentList } from "./list.js";
import { refreshOverview, startPolling, sumCounts } from "./overview.js";

const CLOSED_STATES = ["REJECTED", "QUARANTINED", "DUPLICATE", "BLANK"];
const wideScreen = matchMedia("(min-width: 861px)");

export async function renderQueuePage(route) {
  const { state = "waiting", type, reason } = route.query;
  const filters = { state, type, reason };
  const emptyState = renderEmptyState(
    "Nothing is waiting here",
    "Drop files anywhere on this page to add them.",
  );
  const list = createDocumentList(route, { ...filters, order: "oldest" }, emptyState);
  const [facetLists, header, stages] = [h("div"), h("header"), h("div")];
  // On a narrow screen the filters are collapsed, above the list.
  const facets = h(
    "details.facets",
    { open: wideScreen.matches },
    h("summary", "Filters"),
    facetLists,
  );
  const options = { signal: route.signal };
  wideScreen.addEventListener("change", () => (facets.open = wideScreen.matches), options);

  let renderedCounts;
  async function load() {
    const [overview] = await Promise.all([refreshOverview(), list.load()]);
    setChildren(stages, renderProblems(overview), renderBacklog(overview.stages));
    const counts = JSON.stringify(overview.counts);
    if (counts === renderedCounts) return;
    renderedCounts = counts;
    setChildren(facetLists, renderFacets(overview, filters));
    setChildren(header, renderHeading(overview, filters));
  }
  await load();
  startPolling(load, 4, route.signal);
  return h("div.with-facets", facets, h("section.page", header, stages, list.element));
}

const filterGroups = (groups, { state, type, reason }) =>
  groups.filter(
    (group) =>
      (state === "waiting" ? WAITING_STATES.includes(group.state) : group.state === state) &&
      (!type || group.type === type) &&
      (!reason || group.reasons.includes(reason)),
  );

function renderHeading(overview, filters) {
  const count = sumCounts(filterGroups(overview.counts, filters));
  const filterLabels = [filters.type, filters.reason].filter(Boolean).map(formatLabel);
  return [
    h("h1", filters.state === "waiting" ? "Waiting for a person" : formatLabel(filters.state)),
    h("p.muted", filterLabels.join(" · ")),
    count > 0 && h("p.muted.hint", renderKey("Enter"), " opens the oldest"),
  ];
}

function renderFacets(overview, filters) {
  const renderLink = (text, linkFilters, isCurrent, note) =>
    h(
      "a",
      { href: `#/queue${buildQueryString(linkFilters)}`, "aria-current": isCurrent && "true" },
      h("span", text, note && h("small.muted", note)),
      h("span.muted", formatNumber(sumCounts(filterGroups(overview.counts, linkFilters)))),
    );
  function renderStateLink(state) {
    const note = overview.oldest[state] && `oldest: ${formatAge(overview.oldest[state])}`;
    const text = state === "waiting" ? "All" : formatLabel(state);
    return renderLink(text, { state }, filters.state === state, note);
  }
  function renderFacet(name, getValues) {
    const groups = filterGroups(overview.counts, { ...filters, [name]: null });
    const values = [...new Set(groups.flatMap(getValues).filter(Boolean))].sort();
    const renderValueLink = (text, value) =>
      renderLink(text, { ...filters, [name]: value }, filters[name] === value);
    const links = values.map((value) => renderValueLink(formatLabel(value), value));
    return links.length > 0 && [h("h2", formatLabel(name)), renderValueLink("Any"), links];
  }
  return [
    [h("h2", "Waiting"), ["waiting", ...WAITING_STATES].map(renderStateLink)],
    renderFacet("type", (group) => group.type),
    renderFacet("reason", (group) => group.reasons),
    [h("h2", "Closed"), CLOSED_STATES.map(renderStateLink)],
  ];
}

function renderProblems(overview) {
  const statusLink = h("a", { href: "#/status" }, "See status");
  const messages = overview.problems.map((problem) => problem.message);
  if (overview.notices) messages.push(`${formatCount(overview.notices, "notice")} to read.`);
  return messages.length > 0 && h("p.callout.warning", messages.join(" "), " ", statusLink);
}

function renderBacklog(stages) {
  const badges = stages
    .filter((stage) => stage.backlog)
    .map(({ stage, backlog, oldest_since: oldestSince }) =>
      h(
        "span.badge.info",
        `${formatLabel(stage)}: ${formatNumber(backlog)}, oldest ${formatAge(oldestSince)}`,
      ),
    );
  return badges.length > 0 && h("p.backlog", badges);
}
