// The Suppliers page: the list, and one supplier with its history and actions.

import { buildQueryString, getJson, postJson } from "./api.js";
import { promptChoice } from "./dialogs.js";
import { h, renderButton, renderEmptyState, renderTable, setChildren, showToast } from "./dom.js";
import { formatCount, formatLabel, formatNumber } from "./format.js";
import { getDocumentHref, renderStateBadge } from "./format.js";
import { navigateTo } from "./router.js";

const renderValues = (values) =>
  values.length ? values.map((value) => h("div", h("bdi", value))) : "—";

const formatShare = ({ share_without_review: share }) =>
  share === null ? "—" : `${Math.round(100 * share)}%`;

export const renderSuppliersPage = (route) =>
  route.id ? renderSupplier(route.id) : renderSupplierList(route.query);

function renderSearchForm(label, value, onSearch) {
  const input = h("input", { type: "search", name: "supplier", dir: "auto", value });
  const onsubmit = (event) => {
    event.preventDefault();
    onSearch(input.value);
  };
  return h("form.stack", { onsubmit, role: "search" }, h("label", label, input));
}

async function renderSupplierList({ q = "", offset }) {
  const { suppliers, next_offset: nextOffset } = await getJson("suppliers", { q, offset });
  const getListHref = (query) => `#/suppliers${buildQueryString(query)}`;
  const rows = suppliers.map((supplier) => [
    h("a", { href: `#/suppliers/${supplier.id}` }, h("bdi", supplier.name)),
    renderValues(supplier.supplier_ids),
    renderValues(supplier.accounts),
    formatNumber(supplier.published),
    formatShare(supplier),
    formatNumber(supplier.waiting),
  ]);
  return h(
    "section.page.stack",
    h("header", h("h1", "Suppliers")),
    renderSearchForm("Name", q, (text) => navigateTo(getListHref({ q: text }))),
    rows.length
      ? renderTable(
          ["Name", "Listed as", "Accounts", "Published", "Without review", "Waiting"],
          rows,
        )
      : renderEmptyState("No supplier found", "A supplier appears with its first accepted document."),
    nextOffset && h("p", h("a", { href: getListHref({ q, offset: nextOffset }) }, "Next page")),
  );
}

async function renderSupplier(id) {
  const supplier = await getJson(`suppliers/${encodeURIComponent(id)}`);
  const { approval_count: approvalCount, fields } = supplier.profile;
  const summaryRow = [
    ...["names", "supplier_ids", "vat_numbers", "accounts"].map((key) => renderValues(supplier[key])),
    formatNumber(supplier.published),
    formatShare(supplier),
  ];
  const documentRows = supplier.documents.map((doc) => [
    h("a", { href: getDocumentHref(doc.id) }, h("bdi", doc.title)),
    renderStateBadge(doc),
    doc.issue_date ?? "—",
    doc.amount === null ? "—" : `${doc.amount.toFixed(2)} ${doc.currency ?? ""}`,
    doc.grade ?? "—",
    doc.approved_by ?? "—",
  ]);
  const learnedFields = fields.length ? `: ${fields.map(formatLabel).join(", ")}` : "";
  return h(
    "section.page.stack",
    h("header", h("h1", h("bdi", supplier.name))),
    renderTable(
      ["Names", "Listed as", "VAT numbers", "Accounts", "Published", "Without review"],
      [summaryRow],
    ),
    h("h2", "Profile"),
    h("p", `Learned from ${formatCount(approvalCount, "approval")}${learnedFields}.`),
    h("p", renderButton("Forget what was learned", () => forgetSupplier(supplier))),
    h("h2", "Merge"),
    renderMergeSearch(supplier),
    h("h2", "Recent documents"),
    renderTable(["Document", "State", "Date", "Total", "Grade", "Approved by"], documentRows),
  );
}

const showError = (error) => showToast(error.message, "error");

function renderMergeSearch(supplier) {
  const results = h("div");
  function renderResults({ suppliers }) {
    const rows = suppliers
      .filter((target) => target.id !== supplier.id)
      .map((target) => [
        h("bdi", target.name),
        renderValues(target.accounts),
        renderButton("Merge into this", () => mergeSupplier(supplier, target)),
      ]);
    const table = rows.length && renderTable(["Name", "Accounts", "Action"], rows);
    setChildren(results, table || h("p.muted", "No other supplier has that name."));
  }
  const search = (q) => getJson("suppliers", { q }).then(renderResults, showError);
  return [renderSearchForm("Find the supplier to merge into", "", search), results];
}

// Sends `action` for `supplier` if the user selects `choice`, and shows the resulting supplier.
async function confirmAction(supplier, action, body, heading, choice) {
  if (!(await promptChoice(heading, [{ value: true, ...choice }]))) return;
  await postJson(`suppliers/${supplier.id}/${action}`, body).then(
    (result) => navigateTo(`#/suppliers/${result.id}`),
    showError,
  );
}

const forgetSupplier = (supplier) =>
  confirmAction(supplier, "forget", {}, "Forget what was learned?", {
    text: "Forget",
    note: "Deletes the profile, accounts and accepted findings. The next account needs approval.",
  });

const mergeSupplier = (supplier, target) =>
  confirmAction(supplier, "merge", { into: target.id }, `Merge into ${target.name}?`, {
    text: "Merge",
    note: "The accounts of each become valid for both. This cannot be undone.",
  });
