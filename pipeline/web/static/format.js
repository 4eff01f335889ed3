// Display formats for codes, numbers, times and documents.

import { buildQueryString } from "./api.js";
import { h } from "./dom.js";

export const WAITING_STATES = ["NEEDS_REVIEW", "UNCLASSIFIED", "FAILED"];
// The value of the type filter for documents without a type.
export const NO_TYPE = "-";

const ACRONYMS = /\b(iban|vat|xml|ocr)\b/g;
const SEVERITY_BY_STATE = {
  PUBLISHED: "success",
  NEEDS_REVIEW: "warning",
  UNCLASSIFIED: "warning",
  FAILED: "error",
  QUARANTINED: "error",
};
const SECONDS_BY_UNIT = { day: 86400, hour: 3600, minute: 60 };

export function formatLabel(code) {
  const words = code.replace(/[-_]/g, " ").toLowerCase();
  const text = words.replace(ACRONYMS, (acronym) => acronym.toUpperCase());
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export const formatNumber = (count) => count.toLocaleString("en");

export const formatPercent = (share) =>
  share.toLocaleString("en", { style: "percent", maximumFractionDigits: 1 });

export const formatCount = (count, noun) =>
  `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

export function formatAge(timestamp) {
  const ageSeconds = (Date.now() - new Date(timestamp)) / 1000;
  const [unit, unitSeconds] =
    Object.entries(SECONDS_BY_UNIT).find(([, seconds]) => ageSeconds >= seconds) ?? [];
  return unit ? formatCount(Math.floor(ageSeconds / unitSeconds), unit) : "under a minute";
}

export const formatTimestamp = (timestamp) =>
  new Date(timestamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export function renderStateBadge(doc) {
  if (doc.working) return h("span.badge.info", "In progress");
  if (doc.superseded_by) return h("span.badge", "Superseded");
  if (doc.retracted && doc.state === "REJECTED") return h("span.badge", "Retracted");
  return h(`span.badge.${SEVERITY_BY_STATE[doc.state] ?? ""}`, formatLabel(doc.state));
}

// The message of a finding about a card starts with the field's name.
export const formatFinding = (finding) =>
  finding.message.replace(/^[a-z][a-z0-9_]*(?= )/, formatLabel);

export const getBlockingFindings = (doc) =>
  doc.findings.filter((finding) => finding.kind !== "note");

// The file name is isolated, so that a right-to-left name does not reorder the page range.
export const renderTitle = (doc) => [
  h("bdi", { dir: "ltr" }, doc.source),
  doc.title.slice(doc.source.length),
];

// `listQuery` is the query of the list that Next and Previous move through.
export const getDocumentHref = (id, listQuery = {}) =>
  `#/documents/${id}${buildQueryString(listQuery)}`;
