// The quality pages: each type's error rate, and the check of one sampled document.

import { getDocument, getJson, postJson } from "./api.js";
import { h, renderButton, renderEmptyState, renderTable, showToast } from "./dom.js";
import { Draft } from "./draft.js";
import { createValuesForm } from "./form.js";
import {
  formatCount,
  formatLabel,
  formatNumber,
  formatPercent,
  getDocumentHref,
  renderTitle,
} from "./format.js";
import { getCachedOverview } from "./overview.js";
import { navigateTo } from "./router.js";
import { bindShortcuts } from "./shortcuts.js";
import { createPageViewer } from "./viewer.js";

const DEFAULT_SAMPLE_SIZE = 60;
const showError = (error) => showToast(error.message, "error");

export async function renderQualityPage({ id, signal }) {
  if (id) return renderCheckPage(id, signal);
  const [{ types, documents }, overview] = await Promise.all([
    getJson("samples"),
    getCachedOverview(),
  ]);
  const pendingCount = types.reduce((sum, type) => sum + type.pending, 0);
  const rows = types.map(({ type, pending, checked, wrong, error_rate: rate, interval }) => [
    h("bdi", formatLabel(type)),
    ...[pending, checked, wrong].map(formatNumber),
    checked ? formatPercent(rate) : "—",
    checked ? interval.map(formatPercent).join(" to ") : "—",
  ]);
  const headings = ["Type", "To check", "Checked", "Wrong", "Error rate", "95% interval"];
  const startLink =
    documents.length > 0 && h("a.button", { href: `#/quality/${documents[0].id}` }, "Check them");
  return h(
    "section.page",
    h("header", h("h1", "Quality")),
    startLink &&
      h(
        "p.callout.info",
        `${formatCount(pendingCount, "sampled document")} to check.`,
        h("span.callout-actions", startLink),
      ),
    rows.length
      ? renderTable(headings, rows)
      : renderEmptyState("No sample yet", "Draw one to measure what is published without review."),
    renderDrawForm(overview.types),
  );
}

function renderDrawForm(types) {
  const limits = { min: 1, max: 10_000, value: DEFAULT_SAMPLE_SIZE, required: true };
  const countInput = h("input", { type: "number", ...limits, "aria-label": "Sample size" });
  const options = types.map((type) => h("option", { value: type }, formatLabel(type)));
  const allTypes = h("option", { value: "" }, "All types");
  const select = h("select", { "aria-label": "Type" }, allTypes, options);
  async function drawSample() {
    const body = { count: countInput.valueAsNumber, type: select.value };
    const { document_ids: ids } = await postJson("samples", body);
    if (ids.length) showToast(`Drew ${formatCount(ids.length, "document")}`);
    else showToast("No other document was published without review.");
    navigateTo("#/quality");
  }
  const onsubmit = (event) => {
    event.preventDefault();
    drawSample().catch(showError);
  };
  return h("form.add-controls.sample", { onsubmit }, countInput, select, h("button", "Draw a sample"));
}

async function renderCheckPage(id, signal) {
  const doc = await getDocument(id);
  const viewer = createPageViewer(doc);
  // Without decisions the form is read-only, and shows the values as they were published.
  const readOnlyDoc = { ...doc, decisions: [] };
  const form = createValuesForm(readOnlyDoc, new Draft(readOnlyDoc), viewer);
  let isSubmitting;

  async function submitVerdict(verdict) {
    if (isSubmitting) return;
    isSubmitting = true;
    try {
      const result = await postJson(`samples/${doc.id}`, { version: doc.version, verdict });
      if (verdict === "wrong") {
        showToast("Recorded as wrong. Correct this new version, and approve it.");
        return navigateTo(getDocumentHref(result.documents[0].id));
      }
      const [next] = (await getJson("samples")).documents;
      navigateTo(next ? `#/quality/${next.id}` : "#/quality");
    } catch (error) {
      isSubmitting = false;
      showError(error);
    }
  }

  const actionByKey = { r: () => submitVerdict("right"), w: () => submitVerdict("wrong") };
  bindShortcuts(document, { ...actionByKey, z: viewer.toggleZoom }, signal);
  const question = "Are its type, its pages and all its values right?";
  return h(
    "div.document",
    h(
      "header",
      h("a", { href: "#/quality" }, "← Quality"),
      h("h1", renderTitle(doc)),
      doc.type && h("span.badge", formatLabel(doc.type)),
    ),
    viewer.element,
    h(
      "div.panel",
      h("div.panel-body", h("p.callout.info", question), form.element),
      h(
        "footer",
        renderButton("Right", actionByKey.r, { key: "r", style: "primary" }),
        renderButton("Wrong", actionByKey.w, { key: "w" }),
        h("a.button", { href: getDocumentHref(doc.id) }, "Open"),
      ),
    ),
  );
}
