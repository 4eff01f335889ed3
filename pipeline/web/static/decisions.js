// The definition of each decision: its button, its key, its dialog and its confirmation message.

import { getPageImageUrl } from "./api.js";
import { promptChoice, promptConfirmation } from "./dialogs.js";
import { h } from "./dom.js";
import { formatLabel, renderTitle } from "./format.js";
import { refreshOverview } from "./overview.js";

// `prompt(doc, draft)` resolves to further keys of the request body, or to null to cancel.
// `staysOnResult` opens the resulting document instead of the next in the queue.
// `watchedAs` completes "came back after you…" for a decision that workers still have to apply.
const DECISIONS = {
  approve: {
    text: "Approve",
    key: "a",
    style: "primary",
    sendsEdits: true,
    confirmation: "Approved",
    watchedAs: "approved it",
  },
  correct: { text: "Save", key: "s", sendsEdits: true, confirmation: "Saved", staysOnResult: true },
  example: {
    text: "Example",
    key: "e",
    sendsEdits: true,
    confirmation: "Made an example of",
    watchedAs: "approved it",
  },
  retry: { text: "Retry", key: "r", confirmation: "Retrying", watchedAs: "retried it" },
  reject: { text: "Reject", key: "x", prompt: promptRejection, confirmation: "Rejected" },
  type: {
    text: "Type",
    key: "t",
    prompt: promptType,
    sendsEdits: true,
    confirmation: "Classified",
    watchedAs: "gave it a type",
  },
  merge: {
    text: "Merge",
    key: "m",
    prompt: promptNeighbour,
    sendsEdits: true,
    confirmation: "Merged",
    staysOnResult: true,
  },
  split: {
    text: "Split",
    key: "p",
    prompt: promptSplitPage,
    sendsEdits: true,
    confirmation: "Split",
    staysOnResult: true,
  },
  designate: { confirmation: "Updated", staysOnResult: true },
};

// Returns the definition of the decision `name`, worded for the state of `doc`.
export function getDecision(doc, name) {
  const overrides = {};
  if (doc.has_published_record) {
    overrides.reject = { text: "Retract", confirmation: "Retracted", watchedAs: "retracted it" };
    if (doc.retracted) overrides.approve = { text: "Restore", prompt: promptRestoration };
    else if (doc.state === "PUBLISHED")
      overrides.approve = { text: "Publish changes", requiresEdits: true };
    overrides.correct = { requiresEdits: doc.state === "PUBLISHED" };
  } else if (isDiscardable(doc)) overrides.reject = { text: "Discard", confirmation: "Discarded" };
  return { ...DECISIONS[name], ...overrides[name] };
}

// The names of the decisions that have a button, in display order.
export const listButtonDecisions = (doc) =>
  Object.keys(DECISIONS).filter((name) => DECISIONS[name].key && doc.decisions.includes(name));

// Lists every type, so that each keeps its key.
export function listTypeChoices(types, doc = {}) {
  const getNote = (type) =>
    type === doc.type ? "Current type" : type === doc.best_guess && "Best guess";
  return [
    ...types.map((type) => ({ value: { type }, text: formatLabel(type), note: getNote(type) })),
    ...(doc.id ? [{ value: { type: "" }, text: "New type…", key: "n" }] : []),
  ];
}

const isRevision = (doc) => doc.predecessor?.upload_id === doc.upload_id;

const isDiscardable = (doc) => isRevision(doc) && `${doc.predecessor.pages}` === `${doc.pages}`;

function describeRejection(doc) {
  if (doc.has_published_record)
    return "It is published. A retraction tells its destination to remove it.";
  if (isDiscardable(doc)) return "This new version is discarded, and the published one stays.";
  if (isRevision(doc)) return "The published document that had these pages is retracted.";
  return "It will not be published. Its original is kept.";
}

async function promptRejection(doc, draft) {
  const { text: action } = getDecision(doc, "reject");
  const comment = await promptConfirmation({
    heading: `${action} this ${isDiscardable(doc) && !doc.has_published_record ? "version" : "document"}`,
    description: [
      describeRejection(doc),
      draft.hasEdits && " Your unsaved edits are not applied. They stay in this browser tab.",
    ],
    action,
    style: "danger",
    comment: draft.comment,
  });
  return comment === null ? null : { comment };
}

async function promptRestoration() {
  const comment = await promptConfirmation({
    heading: "Restore this document",
    description: "It is published again, with the values that it had before the retraction.",
    action: "Restore",
  });
  return comment === null ? null : { comment };
}

const renderConsequences = (doc, draft) => [
  doc.state === "PUBLISHED" && h("p.muted", "It is published, so this starts a new version."),
  draft.hasEdits && h("p.muted", "Your edits are saved first, and the result needs approval."),
];

async function promptType(doc, draft) {
  const choices = listTypeChoices((await refreshOverview()).types, doc);
  return promptChoice("What type is it?", choices, () => [
    renderConsequences(doc, draft),
    draft.hasEdits && h("p.muted", "A type with other fields does not show them."),
  ]);
}

function promptNeighbour(doc, draft) {
  const choices = Object.entries(doc.neighbours)
    .filter(([, other]) => other.can_merge)
    .map(([side, other]) => ({
      value: { with: { id: other.id, version: other.version } },
      text: `The document ${side} it`,
      imageUrl: getPageImageUrl(other, other.pages.at(side === "before" ? -1 : 0)),
      note: [
        renderTitle(other),
        ` · ${formatLabel(other.type ?? other.state)}`,
        other.state === "PUBLISHED" && " · Published",
      ],
    }));
  return promptChoice("Merge with which neighbour?", choices, () => renderConsequences(doc, draft));
}

// The key of a page is its number. If a number has two digits, it is typed into an input instead.
function promptSplitPage(doc, draft) {
  const pages = doc.pages.slice(1);
  const hasSingleDigits = pages.at(-1) <= 9;
  const choices = pages.map((page) => ({
    value: { page },
    key: hasSingleDigits && `${page}`,
    text: `Page ${page}`,
    imageUrl: getPageImageUrl(doc, page),
  }));
  return promptChoice("Which page starts the second document?", choices, (respond) => {
    const input = h("input", { type: "number", min: pages[0], max: pages.at(-1), required: true });
    const onsubmit = (event) => {
      event.preventDefault();
      respond({ page: input.valueAsNumber });
    };
    const pageForm = h("form.stack", { onsubmit }, h("label", "Page number", input));
    return [renderConsequences(doc, draft), !hasSingleDigits && pageForm];
  });
}
