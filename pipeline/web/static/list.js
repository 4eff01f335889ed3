// A page of documents with its total and selection controls, for the queue and search pages.

import { buildQueryString, getJson } from "./api.js";
import { decideInBulk } from "./bulk-decisions.js";
import { h, renderButton, setChildren } from "./dom.js";
import {
  formatAge,
  formatCount,
  formatFinding,
  formatLabel,
  formatNumber,
  formatTimestamp,
  getBlockingFindings,
  getDocumentHref,
  renderStateBadge,
  renderTitle,
} from "./format.js";
import { renderMatch, renderTruncationNotice } from "./matches.js";
import { bindShortcuts } from "./shortcuts.js";

const HEADINGS = ["Document", "Type", "State", "Findings", "Age"];
const BULK_DECISIONS = ["type", "approve", "reject", "retry"];

// `listQuery` is the API query without pagination. `load` fetches and renders the current page.
export function createDocumentList(route, listQuery, emptyState) {
  const [toolbar, table, pager] = [h("div.list-toolbar"), h("div"), h("div")];
  const element = h("div.documents", toolbar, table, pager);
  // Each document as it was when selected, so that a later change is refused as a conflict.
  const selectionById = new Map();
  let page, renderedJson, isAllMatchesSelected, isDeciding;

  const listLinks = () => [...element.querySelectorAll("a.open")];
  const moveFocus = (offset) => () =>
    listLinks()[listLinks().indexOf(document.activeElement) + offset]?.focus();
  const toggleFocusedRow = () =>
    document.activeElement.closest("tr")?.querySelector("input").click();
  const actionByKey = {
    j: moveFocus(1),
    arrowdown: moveFocus(1),
    k: moveFocus(-1),
    arrowup: moveFocus(-1),
    enter: () => listLinks()[0]?.click(),
  };
  bindShortcuts(document, actionByKey, route.signal);
  bindShortcuts(table, { " ": toggleFocusedRow }, route.signal);

  async function load() {
    page = await getJson("documents", { ...listQuery, after: route.query.after, count: true });
    if (JSON.stringify(page) === renderedJson) return;
    renderedJson = JSON.stringify(page);
    const listedIds = new Set(page.documents.map((doc) => doc.id));
    for (const id of selectionById.keys()) if (!listedIds.has(id)) selectionById.delete(id);
    const focusedHref = document.activeElement.href;
    const headerRow = h(
      "tr",
      h("th"),
      HEADINGS.map((heading) => h("th", heading)),
    );
    const body = h("tbody", page.documents.map(renderRow));
    setChildren(
      table,
      listedIds.size ? h("table.data-table", h("thead", headerRow), body) : emptyState,
    );
    setChildren(pager, page.is_truncated && renderTruncationNotice(), renderPager(route, page));
    renderSelection();
    listLinks()
      .find((link) => link.href === focusedHref)
      ?.focus({ preventScroll: true });
  }

  function setSelected(documents, isSelected) {
    isAllMatchesSelected = false;
    for (const doc of documents) {
      if (isSelected) selectionById.set(doc.id, doc);
      else selectionById.delete(doc.id);
    }
    renderSelection();
  }

  function selectAllMatches() {
    setSelected(page.documents, true);
    isAllMatchesSelected = true;
    renderSelection();
  }

  async function decide(decision) {
    if (isDeciding) return;
    isDeciding = true;
    const selection = isAllMatchesSelected ? listQuery : [...selectionById.values()];
    if (await decideInBulk(decision, selection)) setSelected([...selectionById.values()], false);
    isDeciding = false;
    await load().catch(() => {});
  }

  const pageCheckbox = renderCheckbox("Select this page", (isChecked) =>
    setSelected(page.documents, isChecked),
  );
  const toolbarContent = h("div");
  toolbar.append(pageCheckbox, toolbarContent);

  function renderSelection() {
    for (const checkbox of table.querySelectorAll("input"))
      checkbox.checked = isAllMatchesSelected || selectionById.has(checkbox.value);
    const selectedCount = isAllMatchesSelected ? page.total : selectionById.size;
    const totalText =
      (page.is_total_exact ? "" : "more than ") + formatCount(page.total, "document");
    toolbar.hidden = !page.documents.length;
    pageCheckbox.checked = selectedCount >= page.documents.length;
    pageCheckbox.indeterminate = selectedCount > 0 && !pageCheckbox.checked;
    if (!selectedCount)
      return setChildren(toolbarContent, h("span.total.muted", formatLabel(totalText)));
    setChildren(
      toolbarContent,
      h(
        "strong",
        `${isAllMatchesSelected ? `All ${totalText}` : formatNumber(selectedCount)} selected`,
      ),
      selectedCount < page.total &&
        renderButton(`Select all ${totalText}`, selectAllMatches, { style: "subtle" }),
      h(
        "span.bulk-actions",
        BULK_DECISIONS.map((name) => renderButton(formatLabel(name), () => decide(name))),
      ),
    );
  }

  function renderRow(doc) {
    const findings = getBlockingFindings(doc).length ? getBlockingFindings(doc) : doc.findings;
    const finding = findings.find(({ code }) => code === listQuery.reason) ?? findings[0];
    const summaryParts = doc.gist.split(" · ").filter(Boolean);
    const checkbox = renderCheckbox(`Select ${doc.title}`, (isChecked) =>
      setSelected([doc], isChecked),
    );
    checkbox.value = doc.id;
    return h(
      "tr",
      h("td.selection", h("label", checkbox)),
      h(
        "td.title",
        h("a.open", { href: getDocumentHref(doc.id, listQuery) }, renderTitle(doc)),
        h(
          "div.muted",
          summaryParts.map((part, index) => [index > 0 && " · ", h("bdi", part)]),
        ),
        doc.match && renderMatch(doc.match),
      ),
      h("td", doc.type ? formatLabel(doc.type) : h("span.muted", "—")),
      h("td", renderStateBadge(doc)),
      h(
        "td.findings",
        finding && formatFinding(finding),
        findings.length > 1 && h("span.muted", ` +${findings.length - 1} more`),
      ),
      h("td.muted", { title: formatTimestamp(doc.arrived_at) }, formatAge(doc.arrived_at)),
    );
  }

  return { element, load };
}

const renderCheckbox = (label, onChange) =>
  h("input", {
    type: "checkbox",
    "aria-label": label,
    onchange: (event) => onChange(event.target.checked),
  });

function renderPager(route, page) {
  const renderLink = (text, after) =>
    h("a.button", { href: `#/${route.name}${buildQueryString({ ...route.query, after })}` }, text);
  const links = [
    route.query.after && renderLink("First page"),
    page.next && renderLink("Next page", page.next),
  ];
  return links.some(Boolean) && h("nav.pager", { "aria-label": "Pages" }, links);
}
