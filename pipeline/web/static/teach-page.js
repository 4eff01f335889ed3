// The teaching pages: clusters of unclassified pages with their contact sheets, and the types.

import { buildQueryString, getJson, postJson } from "./api.js";
import { h, renderButton, renderTable, replaceIfChanged, setChildren, showToast } from "./dom.js";
import { formatCount, formatLabel, formatNumber, getDocumentHref, renderTitle } from "./format.js";
import { refreshOverview, startPolling } from "./overview.js";
import { navigateTo } from "./router.js";
import {
  createFormEditor,
  hasValues,
  openFormDialog,
  promptNewType,
  promptTypeFields,
  renderTypeNameInput,
} from "./type-editor.js";

const REFRESH_SECONDS = 2;

export async function renderTeachPage({ id, signal }) {
  if (id) return renderClusterPage(id);
  const [clusters, types] = [h("div"), h("div")];
  async function loadContent() {
    const responses = [getJson("clusters"), getJson("types"), refreshOverview()];
    const [listing, { types: typeList }, { counts }] = await Promise.all(responses);
    replaceIfChanged(clusters, renderClusters(listing));
    replaceIfChanged(types, renderTypes(typeList, counts, runDialog));
  }
  const runDialog = (dialog) =>
    dialog.then(loadContent).catch((error) => showToast(error.message, "error"));
  await loadContent();
  startPolling(loadContent, REFRESH_SECONDS, signal);
  return h(
    "section.page",
    h("header", h("h1", "Teach")),
    h("div", h("h2", "Groups of similar pages"), clusters),
    h("div", h("h2", "Types of cards and forms"), types),
    h(
      "div.add-controls",
      renderButton("New type", () => runDialog(promptNewType())),
    ),
  );
}

const renderThumbnail = (id) =>
  h("img", { src: `/api/documents/${id}/thumbnail`, alt: "", loading: "lazy" });

function renderClusters({ clusters, cluster_count: count, clustered, being_filed, unclassified }) {
  const otherCount = unclassified - clustered - being_filed;
  const renderCluster = ({ id, size, preview_ids: previewIds }) =>
    h(
      "a.cluster",
      { href: `#/teach/${id}` },
      h("div.previews", previewIds.map(renderThumbnail)),
      h("span", h("strong", formatCount(size, "document")), "Name this group"),
    );
  const queueLink = h("a", { href: "#/queue?state=UNCLASSIFIED" }, "Open the queue");
  return [
    being_filed > 0 && h("p.callout.info", `Filing ${formatCount(being_filed, "document")}…`),
    clusters.length > 0 && h("div.clusters", clusters.map(renderCluster)),
    count > clusters.length && h("p.muted", `The largest of ${formatCount(count, "group")}.`),
    otherCount > 0 &&
      h("p.muted", `In no group: ${formatCount(otherCount, "unclassified document")}. `, queueLink),
    !unclassified && h("p.muted", "No page is unclassified. Upload a box of cards to start."),
  ];
}

function renderTypes(types, counts, runDialog) {
  const rows = types.map((type) => {
    const waitingCount = counts
      .filter((group) => group.type === type.name && group.state === "NEEDS_REVIEW")
      .reduce((sum, group) => sum + group.count, 0);
    const href = `#/queue${buildQueryString({ state: "NEEDS_REVIEW", type: type.name })}`;
    const action = hasValues(type) && !type.examples_with_values ? ": fill in the first" : "";
    const tableTexts = Object.entries(type.tables).map(
      ([name, columns]) => `${formatLabel(name)} (${columns.map(formatLabel).join(", ")})`,
    );
    return [
      h("bdi", formatLabel(type.name)),
      [...type.fields.map(formatLabel), ...tableTexts].join(", ") || h("span.muted", "None"),
      `${formatNumber(type.examples)} (${formatNumber(type.examples_with_values)} with values)`,
      waitingCount ? h("a", { href }, formatNumber(waitingCount), action) : h("span.muted", "—"),
      renderButton("Edit fields", () => runDialog(promptTypeFields(type.name))),
    ];
  });
  return renderTable(["Type", "Fields", "Examples", "Waiting", ""], rows);
}

async function renderClusterPage(id) {
  const path = `clusters/${encodeURIComponent(id)}`;
  const sheet = h("div.contact-sheet");
  const [shownIds, excludedIds] = [new Set(), new Set()];
  const moreButton = renderButton("Show more", () =>
    loadSheet().catch((error) => showToast(error.message, "error")),
  );
  let cursor, size;

  function renderMember(doc) {
    shownIds.add(doc.id);
    const onchange = ({ target }) => excludedIds[target.checked ? "delete" : "add"](doc.id);
    const attributes = { type: "checkbox", checked: true, "aria-label": `Include ${doc.title}` };
    return h(
      "figure",
      h("label", h("input", { ...attributes, onchange }), renderThumbnail(doc.id)),
      h("figcaption", h("a", { href: getDocumentHref(doc.id), target: "_blank" }, renderTitle(doc))),
    );
  }

  async function loadSheet() {
    const response = await getJson(path, { after: cursor });
    [cursor, size] = [response.next, response.size];
    sheet.append(...response.documents.filter((doc) => !shownIds.has(doc.id)).map(renderMember));
    moreButton.hidden = cursor === null;
  }

  async function nameCluster() {
    const result = await promptClusterType(path, [...excludedIds], size - excludedIds.size);
    if (!result) return;
    showToast(`Filing ${formatCount(result.count, "document")} as ${formatLabel(result.type)}`);
    navigateTo("#/teach");
  }

  await loadSheet();
  return h(
    "section.page",
    h(
      "header.sheet-header",
      h("a", { href: "#/teach" }, "← Teach"),
      h("h1", `Group of ${formatCount(size, "document")}`),
      renderButton("Name this group", nameCluster, { style: "primary" }),
    ),
    h("p.muted", "The least typical pages come first. Click any that does not belong to exclude it."),
    sheet,
    h("div.add-controls", moreButton),
  );
}

async function promptClusterType(path, excludedIds, count) {
  const { types } = await refreshOverview();
  const options = types.map((type) => h("option", { value: type }, formatLabel(type)));
  const select = h("select", h("option", { value: "" }, "A new type"), options);
  const [nameInput, editor] = [renderTypeNameInput(), createFormEditor()];
  const newTypeContent = [h("label", "Type name", nameInput), editor.element];
  const details = h("div.stack", newTypeContent);
  select.addEventListener("change", () => setChildren(details, !select.value && newTypeContent));
  const content = [h("label", "File as", select), details];
  return openFormDialog("Name this group", content, `File ${formatCount(count, "document")}`, () =>
    postJson(`${path}/type`, {
      type: select.value || nameInput.value,
      form: select.value ? null : editor.readForm(),
      excluded_ids: excludedIds,
    }),
  );
}
