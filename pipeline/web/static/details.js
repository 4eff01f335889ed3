// The Details tab of a document: scores, timeline, virus scans and storage location.

import { h, renderTable } from "./dom.js";
import { formatLabel, formatTimestamp, getDocumentHref } from "./format.js";

export const renderDetails = (doc) =>
  h(
    "div.details",
    doc.scores.risk && renderScores(doc.scores),
    h("h2", "Timeline"),
    renderTable(
      ["When", "State", "By", "Note"],
      doc.timeline.map((event) => [
        formatTimestamp(event.at),
        formatLabel(event.state),
        event.actor,
        event.note,
      ]),
    ),
    h("h2", "Virus scan"),
    doc.scans.length ? doc.scans.map(renderScan) : h("p.muted", "It has not been scanned."),
    h("h2", "Record"),
    renderProperties({
      Id: h("code", doc.id),
      Location: doc.location,
      Download:
        doc.pictures.length > 0 &&
        h("a", { href: `/api/documents/${doc.id}/searchable.pdf` }, "Searchable PDF"),
      "Unpacked from": doc.container_id && renderLink(doc.container_id),
      Sender: doc.message?.sender,
      Subject: doc.message?.subject,
      Sent: doc.message?.date && formatTimestamp(doc.message.date),
      "SHA-256": doc.sha256 && h("code", doc.sha256),
      "Approved by": doc.approved_by,
      Supersedes: doc.supersedes && renderLink(doc.supersedes),
      "Superseded by": doc.superseded_by && renderLink(doc.superseded_by),
    }),
  );

const renderLink = (id) => h("a", { href: getDocumentHref(id) }, id);

const renderProperties = (valueByLabel) =>
  h(
    "dl",
    Object.entries(valueByLabel).map(
      ([name, value]) => value && [h("dt.muted", name), h("dd", value)],
    ),
  );

function renderScores({ quality, fraud, risk }) {
  const renderTile = (name, value, lines) =>
    h(
      "div.tile",
      h("span.muted", name),
      h("strong", `${value}`),
      lines.map((line) => h("small", line)),
    );
  const parts = Object.entries(quality.parts).filter(([, score]) => score !== null);
  const signals = fraud.signals.map((signal) => `${formatLabel(signal.code)} +${signal.points}`);
  return [
    h("h2", "Scores (rule-based)"),
    h(
      "div.tiles",
      renderTile(
        "Data quality",
        quality.score,
        parts.map(([name, score]) => `${formatLabel(name)} ${score}`),
      ),
      renderTile("Fraud score", fraud.score, signals.length ? signals : ["No signal"]),
      renderTile("Risk grade", risk.grade, risk.reasons),
    ),
  ];
}

const renderScan = (scan) =>
  renderProperties({
    Result: [formatLabel(scan.result), scan.signature ?? scan.detail].filter(Boolean).join(". "),
    When: formatTimestamp(scan.at),
    Engine: scan.engine_version,
    Signatures: scan.database_version,
    "SHA-256": h("code", scan.sha256),
  });
