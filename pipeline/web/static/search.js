// Search by words and filters. With neither, the page lists the newest documents.

import { buildQueryString } from "./api.js";
import { h, renderEmptyState } from "./dom.js";
import { NO_TYPE, WAITING_STATES, formatLabel } from "./format.js";
import { createDocumentList } from "./list.js";
import { getCachedOverview, startPolling } from "./overview.js";
import { navigateTo } from "./router.js";

const STATES = [
  "PUBLISHED",
  ...WAITING_STATES,
  "REJECTED",
  "QUARANTINED",
  "DUPLICATE",
  "IGNORED",
  "superseded",
];

export async function renderSearchPage(route) {
  const { after: _cursor, ...query } = route.query;
  const emptyState = renderEmptyState(
    "Nothing matches",
    "Every word must occur in the document. Try fewer words or filters.",
  );
  const list = createDocumentList(route, query, emptyState);
  const form = renderSearchForm(query, (await getCachedOverview()).types);
  let results = list.element;
  try {
    await list.load();
    // Without words, the page shows recent arrivals and is kept up to date.
    if (!query.q) startPolling(list.load, 2, route.signal);
  } catch (error) {
    results = h("p.callout.error", { role: "alert" }, error.message);
  }
  const header = h("header", h("h1", query.upload_id ? "Your upload" : "Search"));
  return h("section.page", header, !query.upload_id && form, results);
}

function renderSearchForm(query, types) {
  const renderInput = (name, attributes) => h("input", { name, value: query[name], ...attributes });
  function renderSelect(name, values) {
    const options = [...new Set([...values, query[name]].filter(Boolean))].map((value) =>
      h(
        "option",
        { value, selected: query[name] === value },
        value === NO_TYPE ? "No type" : formatLabel(value),
      ),
    );
    return h("select", { name }, h("option", { value: "" }, "Any"), options);
  }
  const onsubmit = (event) => {
    event.preventDefault();
    navigateTo(`#/search${buildQueryString(Object.fromEntries(new FormData(event.target)))}`);
  };
  const queryInput = renderInput("q", {
    type: "search",
    dir: "auto",
    "aria-label": "Words to find",
    placeholder: 'A name, number, amount, "exact phrase" or field:value',
    "data-focus": !Object.keys(query).length,
  });
  return h(
    "form.search",
    { role: "search", onsubmit },
    h("div", queryInput, h("button.primary", "Search")),
    h(
      "div",
      h("label", "Type", renderSelect("type", [...types, NO_TYPE])),
      h("label", "State", renderSelect("state", STATES)),
      h("label", "Issued from", renderInput("date_from", { type: "date" })),
      h("label", "Issued to", renderInput("date_to", { type: "date" })),
      h("label", "Total from", renderInput("min_amount", { inputmode: "decimal" })),
      h("label", "Total to", renderInput("max_amount", { inputmode: "decimal" })),
    ),
  );
}
