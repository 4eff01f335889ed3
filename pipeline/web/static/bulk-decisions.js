// One decision for many documents: those selected in a list, or all that match its query.

import { getJson, postJson } from "./api.js";
import { listTypeChoices } from "./decisions.js";
import { openDialog, promptChoice, promptConfirmation } from "./dialogs.js";
import { h, renderTable, showToast } from "./dom.js";
import {
  formatCount,
  formatLabel,
  formatNumber,
  getBlockingFindings,
  getDocumentHref,
  renderTitle,
} from "./format.js";
import { getCachedOverview, refreshOverview } from "./overview.js";
import { runWithProgress } from "./progress.js";
import { completeTypeChoice } from "./type-editor.js";

const LIST_PAGE_SIZE = 200;
const BATCH_SIZE = 25;
const MAX_SHOWN_FAILURES = 100;

// `selection` is an array of documents or a list query. Resolves to false if it is cancelled.
export async function decideInBulk(decision, selection) {
  try {
    const documents = Array.isArray(selection) ? selection : await listMatches(selection);
    const details = await promptDetails(decision, documents);
    if (!details) return false;
    const failures = await submitInBatches(decision, documents, details);
    const doneCount = documents.length - failures.length;
    showToast(`${formatLabel(decision)}: done for ${formatCount(doneCount, "document")}.`);
    if (failures.length) await showFailures(failures, documents);
  } catch (error) {
    showToast(error.message, "error");
  }
  refreshOverview().catch(() => {});
  return true;
}

// The matches are fixed before the confirmation, so a later arrival is never decided unseen.
const listMatches = (query) =>
  runWithProgress(async (reportProgress) => {
    const documents = [];
    let after;
    do {
      reportProgress(`Listing documents: ${formatNumber(documents.length)}…`);
      const page = await getJson("documents", { ...query, after, limit: LIST_PAGE_SIZE });
      documents.push(...page.documents);
      after = page.next;
    } while (after);
    return documents;
  });

async function promptDetails(decision, documents) {
  const subject = formatCount(documents.length, "document");
  const details = decision === "type" ? await promptType(subject) : {};
  if (!details) return null;
  const action = details.type ? `Set type to ${formatLabel(details.type)}` : formatLabel(decision);
  const comment = await promptConfirmation({
    heading: `${action}: ${subject}`,
    description: [describeNearMatches(documents), describeConsequences(decision, documents)],
    action,
    style: decision === "reject" ? "danger" : "primary",
  });
  return comment === null ? null : { ...details, comment };
}

function describeNearMatches(documents) {
  const nearCount = documents.filter((doc) => doc.match?.near).length;
  const advice = "To leave them out, put the words in double quotes.";
  return nearCount > 0 && h("p", `Near matches included: ${formatNumber(nearCount)}. ${advice}`);
}

async function promptType(subject) {
  const choices = listTypeChoices((await getCachedOverview()).types);
  const choice = await promptChoice(`The type of ${subject}`, choices);
  return choice && completeTypeChoice(choice);
}

function describeConsequences(decision, documents) {
  const publishedCount = documents.filter((doc) => doc.state === "PUBLISHED").length;
  if (publishedCount && ["reject", "type"].includes(decision)) {
    const effect = decision === "reject" ? "retracted" : "superseded by a new version";
    return `${formatCount(publishedCount, "published document")} will be ${effect}.`;
  }
  if (decision !== "approve") return "A document that does not allow this is left unchanged.";
  const codes = documents.flatMap((doc) => [
    ...new Set(getBlockingFindings(doc).map((finding) => finding.code)),
  ]);
  const rows = Object.entries(Object.groupBy(codes, (code) => code)).map(([code, matches]) => [
    formatLabel(code),
    formatNumber(matches.length),
  ]);
  return rows.length > 0 && renderTable(["Finding that you accept", "Documents"], rows);
}

// Returns { id, error } for each document that was not decided.
const submitInBatches = (decision, documents, details) =>
  runWithProgress(async (reportProgress) => {
    const failures = [];
    for (let start = 0; start < documents.length; start += BATCH_SIZE) {
      reportProgress(`Deciding ${formatNumber(start + 1)} of ${formatNumber(documents.length)}…`);
      const batch = documents
        .slice(start, start + BATCH_SIZE)
        .map(({ id, version }) => ({ id, version }));
      const body = { decision, documents: batch, ...details };
      const response = await postJson("decisions", body).catch((error) => {
        throw new Error(`Stopped after ${formatCount(start, "document")}. ${error.message}`);
      });
      failures.push(...response.failures);
    }
    return failures;
  });

function showFailures(failures, documents) {
  const documentById = new Map(documents.map((doc) => [doc.id, doc]));
  return openDialog(`${formatCount(failures.length, "document")} left unchanged`, (respond) =>
    renderTable(
      ["Document", "Cause"],
      failures
        .slice(0, MAX_SHOWN_FAILURES)
        .map(({ id, error }) => [
          h(
            "a",
            { href: getDocumentHref(id), onclick: respond },
            renderTitle(documentById.get(id)),
          ),
          error,
        ]),
    ),
  );
}
