// The document page: loading, decisions, conflicts and navigation. document-view.js renders it.

import { buildQueryString, getDocument, getJson, getPageImageUrl, postDecision } from "./api.js";
import { getDecision } from "./decisions.js";
import { createDocumentView, renderConflictNotice } from "./document-view.js";
import { h, renderButton, showToast } from "./dom.js";
import { Draft } from "./draft.js";
import { getDocumentHref, renderTitle } from "./format.js";
import { fetchMatches } from "./matches.js";
import { getCachedOverview, refreshOverview, startPolling } from "./overview.js";
import { unwatchDocument, watchDocument } from "./returned-documents.js";
import { getLastListHash } from "./router.js";
import { completeTypeChoice, promptTypeFields } from "./type-editor.js";

export async function renderDocumentPage({ id, query: listQuery, signal }) {
  const isInQueue = listQuery.order === "oldest";
  const listPath = `#/${isInQueue ? "queue" : "search"}`;
  const listHref = getLastListHash()?.startsWith(listPath)
    ? getLastListHash()
    : listPath + buildQueryString({ ...listQuery, order: null });
  const reload = () => loadDocument({ force: true });
  const editFields = () =>
    promptTypeFields(doc.type)
      .then((isSaved) => isSaved && reload())
      .catch((error) => showToast(error.message, "error"));
  const actions = { makeDecision, openAdjacent, reload, editFields };
  const view = createDocumentView({ listQuery, listHref, isInQueue, signal, actions });
  // While `isProcessing`, a worker has the document, and `doc` may be an earlier version of it.
  let doc, draft, isProcessing, isDeciding, hasConflict;

  async function loadDocument({ force = false } = {}) {
    const requestedId = id;
    const [loaded, overview, matches] = await Promise.all([
      getDocument(id),
      getCachedOverview(),
      fetchMatches(id, listQuery.q),
    ]);
    if (matches) Object.assign(loaded, { matches, position: matches.position });
    if (signal.aborted || requestedId !== id) return;
    if (loaded.id === doc?.id && loaded.version <= doc.version && !force) return;
    // A file that has been split or unpacked is represented by its documents.
    if (["SPLIT", "UNPACKED"].includes(loaded.state))
      return location.replace(`#/search?upload_id=${loaded.id}`);
    isProcessing = loaded.working;
    // The form stays in place meanwhile, so that typing can continue after a save.
    if (isProcessing && draft?.isEditable) return view.showProgress(loaded);
    doc = loaded;
    if (!doc.working) unwatchDocument(doc.id);
    draft = new Draft(doc);
    if (await recoverLostResponse()) return;
    if (!doc.working) draft.rebase();
    const notice = hasConflict && renderConflictNotice(doc, draft);
    hasConflict &&= doc.working;
    view.render(doc, draft, overview.types, notice);
  }

  // Returns true if a decision whose response was lost did take effect, and handles its result.
  async function recoverLostResponse() {
    const requests = draft.unconfirmedRequests;
    for (const request of requests) {
      const { documents } = await getJson(`decisions/${request.id}`);
      if (!documents.length) continue;
      await completeDecision(request, documents[0]);
      return true;
    }
    return false;
  }

  async function findAdjacent(isForward, after) {
    const order = isForward === isInQueue ? "oldest" : "newest";
    const { documents } = await getJson("documents", { ...listQuery, order, after, limit: 3 });
    // In either order, near matches follow exact ones, so they never precede an exact match.
    const isInOrder = (other) => isForward || !other.match?.near || other.position - after < 1e14;
    return documents.find((other) => other.id !== doc.id && other.id !== id && isInOrder(other));
  }

  async function openAdjacent(isForward) {
    try {
      const other = await findAdjacent(isForward, doc.position);
      if (other) location.hash = getDocumentHref(other.id, listQuery);
      else showToast(`This is the ${isForward ? "last" : "first"} in the list.`);
    } catch (error) {
      showToast(error.message, "error");
    }
  }

  async function openNextInQueue() {
    const next = (await findAdjacent(true, doc.position)) ?? (await findAdjacent(true));
    if (!signal.aborted) location.hash = next ? getDocumentHref(next.id, listQuery) : listHref;
  }

  async function makeDecision(name, presetDetails) {
    if (isDeciding || !doc.decisions.includes(name)) return;
    const decision = getDecision(doc, name);
    if (isProcessing) return showToast("It is still being validated. Try again shortly.");
    if (decision.requiresEdits && !draft.hasEdits)
      return showToast("It is already published. Edit a value first.");
    if (decision.sendsEdits && draft.hasConflicts) {
      view.focusConflict();
      return showToast("Choose which of the conflicting values to keep first.", "error");
    }
    isDeciding = true;
    let details;
    try {
      details = presetDetails ?? (decision.prompt ? await decision.prompt(doc, draft) : {});
      if (details && name === "type") details = await completeTypeChoice(details);
      if (details) await submitDecision(name, decision, details);
    } catch (error) {
      await handleFailure(error, name, details).catch(() => showToast(error.message, "error"));
    } finally {
      isDeciding = false;
    }
  }

  async function submitDecision(name, { sendsEdits }, details) {
    view.clearErrors();
    const request = draft.startRequest(name, sendsEdits);
    const edits = sendsEdits ? draft.body : {};
    const body = { request_id: request.id, comment: draft.comment, ...edits, ...details };
    const { documents } = await postDecision(doc, name, body).catch((error) => {
      if (!isOutcomeUnknown(error)) draft.cancelRequest(request);
      throw error;
    });
    await completeDecision(request, documents[0]);
  }

  async function completeDecision(request, result) {
    const { confirmation, watchedAs, staysOnResult } = getDecision(doc, request.decision);
    draft.confirmRequest(request, result.id);
    showToast([`${confirmation} `, renderTitle(doc)]);
    refreshOverview().catch(() => {});
    if (watchedAs && result.working) watchDocument(result, watchedAs, doc, request.decision);
    if (signal.aborted) return;
    [id, isProcessing] = [result.id, true];
    if (isInQueue && !staysOnResult) return openNextInQueue();
    // Unlike navigation, this keeps the form and its focus.
    history.replaceState(null, "", getDocumentHref(id, listQuery));
    if (request.decision !== "correct" || !view.isRendered) draft = undefined;
    await loadDocument({ force: true });
  }

  async function handleFailure(error, name, details) {
    if (isOutcomeUnknown(error) || error.status === 409) {
      if (await recoverLostResponse()) return;
    }
    if (error.status === 409) {
      for (const request of draft.unconfirmedRequests) draft.cancelRequest(request);
      hasConflict = true;
      return loadDocument({ force: true });
    }
    if (!error.entries?.length) return showToast(error.message, "error");
    // A card can contain text that its type's rules do not allow.
    const keepAsTyped = () => makeDecision(name, { ...details, as_typed: true });
    const action = doc.form.edits === "text" && renderButton("Keep as typed", keepAsTyped);
    view.showErrors(error.entries, action);
  }

  await loadDocument();
  startPolling(async () => isProcessing && !isDeciding && loadDocument(), 0.5, signal);
  // A card that waits for teaching is extracted again as soon as its type has been taught.
  const isUntaught = () => doc?.findings.some(({ code }) => code.startsWith("teach-"));
  startPolling(async () => isUntaught() && !isDeciding && loadDocument(), 2, signal);
  if (isInQueue && doc) findAdjacent(true, doc.position).then(preloadFirstPage, () => {});
  return view.element;
}

// Without a response, or with a server error, the decision may have been committed.
const isOutcomeUnknown = (error) => error.status === 0 || error.status >= 500;

function preloadFirstPage(doc) {
  if (doc?.pages.length) h("img", { src: getPageImageUrl(doc, doc.pages[0]) });
}
