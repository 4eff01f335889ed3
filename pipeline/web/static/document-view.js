// The layout of the document page: page images, findings, values and decision buttons.

import { getDecision, listButtonDecisions, listTypeChoices } from "./decisions.js";
import { renderDetails } from "./details.js";
import { renderChoices } from "./dialogs.js";
import { h, renderButton, renderTable, setChildren } from "./dom.js";
import { createValuesForm } from "./form.js";
import {
  formatFinding,
  formatLabel,
  getDocumentHref,
  renderStateBadge,
  renderTitle,
} from "./format.js";
import { bindShortcuts } from "./shortcuts.js";
import { openFilePicker } from "./upload.js";
import { renderVersionNotes } from "./versions.js";
import { createPageViewer } from "./viewer.js";
import { enableWordPicking } from "./word-picker.js";

const SEVERITY_BY_KIND = { reading: "warning", business: "error", file: "error", note: "" };

// `actions` is { makeDecision, openAdjacent, reload, editFields }.
export function createDocumentView({ listQuery, listHref, isInQueue, signal, actions }) {
  const { makeDecision, openAdjacent } = actions;
  const [header, viewerSlot, panel] = [h("header"), h("div"), h("div.panel")];
  const element = h("div.document", header, viewerSlot, panel);
  const progress = h("div");
  let viewer, viewedPages, form, tabs, shortcutController;

  function render(doc, draft, types, notice) {
    const focusedElement = panel.contains(document.activeElement) && document.activeElement;
    const isSameDocument = viewedPages === `${doc.pages}`;
    const scrollTop = isSameDocument && !notice ? panel.querySelector(".panel-body").scrollTop : 0;
    if (!isSameDocument) {
      const previousElement = viewer?.element ?? viewerSlot;
      [viewer, viewedPages] = [createPageViewer(doc), `${doc.pages}`];
      enableWordPicking(viewer.element, doc);
      previousElement.replaceWith(viewer.element);
    }
    form = createValuesForm(doc, draft, viewer);
    const typeChoices =
      !doc.type &&
      doc.decisions.includes("type") &&
      renderChoices(listTypeChoices(types, doc), (details) => makeDecision("type", details));
    const designate = (isNewVersion) => makeDecision("designate", { is_new_version: isNewVersion });
    const commentInput = renderCommentInput(draft);
    const valuesPanel = h(
      "div",
      progress,
      doc.findings.map((finding) => renderFinding(finding, form)),
      renderVersionNotes(doc, listQuery, designate),
      draft.orphanedEntries.length > 0 && renderOrphanedEntries(doc, draft, listQuery),
      typeChoices && [h("h2", "What type is it?"), typeChoices.element],
      form.element,
      draft.isEditable && renderDraftControls(commentInput, draft, actions.reload),
    );
    tabs = createTabs(valuesPanel, renderDetails(doc));
    const commands = listCommands(doc);
    const buttons = commands.map(({ text, run, key, style }) =>
      renderButton(text, run, { key, style }),
    );
    const body = h("div.panel-body", notice, tabs.panels);
    setChildren(panel, tabs.bar, body, h("footer", buttons));
    showProgress(doc);
    body.scrollTop = scrollTop;
    if (focusedElement.dataset?.name) form.restoreFocus(focusedElement);
    else if (focusedElement.name === commentInput.name) commentInput.focus();

    shortcutController?.abort();
    shortcutController = new AbortController();
    const actionByKey = {
      ...Object.fromEntries(commands.map(({ key, run }) => [key, run])),
      ...typeChoices.actionByKey,
      "Control+enter": () => makeDecision("approve"),
      "Control+s": () => makeDecision("correct"),
      enter: form.focusFirst,
      d: tabs.toggle,
      z: viewer.toggleZoom,
      j: () => openAdjacent(true),
      k: () => openAdjacent(false),
    };
    bindShortcuts(document, actionByKey, AbortSignal.any([shortcutController.signal, signal]));
  }

  function listCommands(doc) {
    const commands = listButtonDecisions(doc).map((name) => ({
      ...getDecision(doc, name),
      run: () => makeDecision(name),
    }));
    if (doc.type && doc.decisions.includes("example"))
      commands.push({ text: "Fields", key: "f", run: actions.editFields });
    if (doc.decisions.includes("supersede"))
      commands.push({ text: "New version", key: "v", run: () => openFilePicker(doc.id) });
    return commands;
  }

  // Updates the header and the progress note, and leaves the form alone.
  function showProgress(doc) {
    const note = doc.working && h("p.callout.info", "Mailroom is processing it. ", doc.error);
    setChildren(progress, note);
    setChildren(
      header,
      h("a", { href: listHref }, isInQueue ? "← Queue" : "← Search"),
      h("h1", renderTitle(doc)),
      doc.type && h("span.badge", formatLabel(doc.type)),
      renderStateBadge(doc),
      h(
        "nav",
        renderButton("Previous", () => openAdjacent(false), { key: "k" }),
        renderButton("Next", () => openAdjacent(true), { key: "j" }),
      ),
    );
  }

  return {
    element,
    render,
    showProgress,
    get isRendered() {
      return Boolean(form);
    },
    clearErrors: () => form.clearErrors(),
    showErrors(entries, action) {
      tabs.showValues();
      form.showErrors(entries, action);
    },
    focusConflict() {
      tabs.showValues();
      form.focusConflict();
    },
  };
}

function renderFinding(finding, form) {
  // A required approval is routine, so it is not shown as an error.
  const severity = finding.code.includes("approval") ? "info" : SEVERITY_BY_KIND[finding.kind];
  const callout = h(`p.callout.finding.${severity}`, formatFinding(finding));
  if (finding.field) callout.addEventListener("click", () => form.focusField(finding.field));
  return callout;
}

export function renderConflictNotice(doc, draft) {
  const lastEvent = doc.timeline.findLast((event) => event.actor);
  const advice = draft.hasConflicts
    ? "Your edits are merged with theirs below. Choose a value where both of you changed one."
    : "Your edits are kept below. Check the result, then decide again.";
  return h(
    "p.callout.error",
    { role: "alert" },
    h("strong", "Not saved: this document or its neighbour changed while you had it open. "),
    lastEvent && `The last decision was by ${lastEvent.actor}. ${lastEvent.note ?? ""} `,
    draft.hasEdits && advice,
  );
}

function renderCommentInput(draft) {
  const input = h("input", { name: "comment", dir: "auto", maxlength: 1000, value: draft.comment });
  input.addEventListener("input", () => (draft.comment = input.value));
  return input;
}

function renderDraftControls(commentInput, draft, reload) {
  const revertButton = renderButton("Revert my edits", () => {
    draft.discard();
    reload();
  });
  return h("div.draft-controls", h("label", h("span", "Comment"), commentInput), revertButton);
}

function renderOrphanedEntries(doc, draft, listQuery) {
  const rows = draft.orphanedEntries.map(([label, text]) => [formatLabel(label), h("bdi", text)]);
  const [replacement] = doc.replacements;
  const moveEdits = () => {
    draft.moveTo(replacement.id);
    location.hash = getDocumentHref(replacement.id, listQuery);
  };
  const discardEdits = () => {
    draft.discardOrphanedEntries();
    section.remove();
  };
  const section = h(
    "section",
    h("h2", "Typed, but not saved"),
    renderTable(["Field", "You typed"], rows),
    h(
      "div.add-controls",
      replacement && renderButton("Apply to the current version", moveEdits),
      renderButton("Discard these", discardEdits),
    ),
  );
  return section;
}

function createTabs(valuesPanel, detailsPanel) {
  const panels = [valuesPanel, detailsPanel];
  const buttons = [
    renderButton("Values", () => selectPanel(valuesPanel)),
    renderButton("Details", () => selectPanel(detailsPanel), { key: "d" }),
  ];
  function selectPanel(selectedPanel) {
    panels.forEach((panel, index) => {
      panel.hidden = panel !== selectedPanel;
      buttons[index].ariaPressed = `${panel === selectedPanel}`;
    });
    selectedPanel.parentElement?.scrollTo(0, 0);
  }
  selectPanel(valuesPanel);
  return {
    bar: h("div.tabs", buttons),
    panels,
    showValues: () => selectPanel(valuesPanel),
    toggle: () => selectPanel(valuesPanel.hidden ? valuesPanel : detailsPanel),
  };
}
