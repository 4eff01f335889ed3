// How a document relates to its other versions, and which values differ from its predecessor.

import { h, renderButton, renderTable } from "./dom.js";
import { formatLabel, getDocumentHref, renderTitle } from "./format.js";
import { alignRows } from "./merge.js";

// `designate(isNewVersion)` chooses whether `doc` supersedes the target of its upload.
export function renderVersionNotes(doc, listQuery, designate) {
  const renderLink = (other) =>
    h("a", { href: getDocumentHref(other.id, listQuery) }, renderTitle(other));
  const renderCallout = (severity, heading, ...content) =>
    h(`p.callout.version.${severity}`, h("strong", heading), " ", content);
  const { predecessor, upload_target: uploadTarget } = doc;
  const links = doc.replacements.map((other, index) => [index > 0 && " and ", renderLink(other)]);

  if (doc.state === "REPLACED")
    return renderCallout("warning", "Merged or split.", "Its pages are now in ", links, ".");
  if (doc.superseded_by)
    return renderCallout("warning", "Superseded.", "The current version is ", links, ".");
  if (links.length)
    return renderCallout("warning", "A new version is not published yet:", links, ".");
  if (uploadTarget && !doc.supersedes) {
    const button = renderButton("Make this the new version", () => designate(true));
    const text = ["Its file was uploaded to correct ", renderLink(uploadTarget), ". "];
    return renderCallout("info", "It supersedes nothing.", text, button);
  }
  if (doc.has_published_record && doc.state === "NEEDS_REVIEW")
    return renderCallout("info", "Its earlier values are still published.");
  if (!predecessor) return null;
  const isFinal = doc.has_published_record;
  if (doc.retracted)
    return renderCallout("info", isFinal ? "Retracts" : "Will retract", renderLink(predecessor));
  return [
    renderCallout(
      "info",
      isFinal ? "Supersedes" : "Once approved, it supersedes",
      renderLink(predecessor),
      predecessor.gist && [" (", h("bdi", predecessor.gist), ")"],
      ". ",
      uploadTarget && renderButton("It is another document", () => designate(false)),
    ),
    !doc.working && doc.type && renderDifferences(predecessor, doc),
  ];
}

function renderDifferences(predecessor, doc) {
  const differences = [
    ...compareRows(
      { type: predecessor.type, pages: predecessor.pages.join(", ") },
      { type: doc.type, pages: doc.pages.join(", ") },
    ),
    ...compareRows(getValues(predecessor.fields), getValues(doc.fields)),
    ...Object.keys({ ...predecessor.tables, ...doc.tables }).flatMap((name) =>
      compareTables(name, predecessor.tables[name] ?? [], doc.tables[name] ?? []),
    ),
  ];
  const renderValue = (value) => (value ? h("bdi", value) : h("span.muted", "—"));
  const rows = differences.map(([label, ...values]) => [label, ...values.map(renderValue)]);
  return h(
    "section.differences",
    h("h2", "What differs"),
    rows.length ? renderTable(["Value", "Before", "Now"], rows) : h("p.muted", "No value differs."),
  );
}

const getValues = (cellByName) =>
  Object.fromEntries(Object.entries(cellByName).map(([name, cell]) => [name, cell.value]));

// Returns [label, old value, new value] for each difference.
const compareRows = (oldRow, newRow, prefix = "") =>
  Object.keys({ ...oldRow, ...newRow })
    .filter((name) => oldRow[name] !== newRow[name])
    .map((name) => [formatLabel(prefix + name), oldRow[name], newRow[name]]);

function compareTables(name, oldCells, newCells) {
  const [oldRows, newRows] = [oldCells.map(getValues), newCells.map(getValues)];
  const newIndexes = alignRows(oldRows, newRows);
  const describeRow = (row) => Object.values(row).join(" · ");
  const changedRows = newRows.flatMap((row, index) => {
    const [label, oldRow] = [`${name}, row ${index + 1}`, oldRows[newIndexes.indexOf(index)]];
    return oldRow
      ? compareRows(oldRow, row, `${label}, `)
      : [[formatLabel(label), "", describeRow(row)]];
  });
  const removedRows = oldRows
    .filter((_, index) => newIndexes[index] === undefined)
    .map((row) => [formatLabel(`${name}, removed row`), describeRow(row), ""]);
  return [...changedRows, ...removedRows];
}
