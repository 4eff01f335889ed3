// Modal dialogs. Each resolves to the user's response, or to null if it is cancelled.

import { h, renderButton, renderKey, renderTable } from "./dom.js";
import { bindShortcuts } from "./shortcuts.js";

// `renderContent(respond, dialog)` returns the content, which calls `respond` with the response.
export function openDialog(heading, renderContent) {
  const { promise, resolve } = Promise.withResolvers();
  const dialog = h("dialog", { "aria-label": heading });
  const respond = (value) => {
    dialog.close();
    dialog.remove();
    resolve(value);
  };
  dialog.addEventListener("cancel", () => respond(null));
  const closeButton = renderButton("Close", () => respond(null), { key: "Esc" });
  dialog.append(h("h2", heading), renderContent(respond, dialog), h("footer", closeButton));
  document.body.append(dialog);
  dialog.showModal();
  return promise;
}

// A choice is { value, text, imageUrl?, note?, key? }. The default `key` is its position, up to 9.
export function renderChoices(choices, onSelect) {
  const actionByKey = {};
  const buttons = choices.map(({ value, text, imageUrl, note, key }, index) => {
    key ??= index < 9 && `${index + 1}`;
    if (key) actionByKey[key] = () => onSelect(value);
    return h(
      "button.choice",
      { type: "button", onclick: () => onSelect(value) },
      imageUrl && h("img", { src: imageUrl, alt: "", loading: "lazy" }),
      h("span", key && renderKey(key), text),
      note && h("small.muted", note),
    );
  });
  return { element: h("div.choices", buttons), actionByKey };
}

// `renderIntroduction(respond)` may return content to show above the choices.
export const promptChoice = (heading, choices, renderIntroduction) =>
  openDialog(heading, (respond, dialog) => {
    const { element, actionByKey } = renderChoices(choices, respond);
    bindShortcuts(dialog, actionByKey);
    return h("div.stack", renderIntroduction?.(respond), element);
  });

// Resolves to the comment, which may be empty.
export const promptConfirmation = ({ heading, description, action, style, comment = "" }) =>
  openDialog(heading, (respond) => {
    const input = h("input", { dir: "auto", maxlength: 1000, value: comment, autofocus: true });
    const onsubmit = (event) => {
      event.preventDefault();
      respond(input.value);
    };
    return h(
      "form.stack",
      { onsubmit },
      h("div.muted", description),
      h("label", style === "danger" ? "Reason (optional)" : "Comment (optional)", input),
      h(`button.${style ?? "primary"}`, action, renderKey("Enter")),
    );
  });

const SHORTCUTS = [
  ["Q", "Queue"],
  ["/", "Search"],
  ["U", "Upload files"],
  ["J K", "Next and previous document"],
  ["Space", "In a list, select the focused document"],
  ["Enter", "Open a document; go to its fields; confirm a value and go to the next"],
  ["Alt+1", "In a field, use its first alternative value. Likewise 2 and 3"],
  ["Esc", "Leave a field, so that single keys work again"],
  ["A", "Approve and open the next document. Inside a field: Ctrl+Enter"],
  ["S", "Save and validate again. Inside a field: Ctrl+S"],
  ["E", "Approve a card and make it an example"],
  ["X", "Reject, or retract a published document"],
  ["T", "Change the type"],
  ["F", "Edit the fields of a card's type"],
  ["M", "Merge with an adjacent document"],
  ["P", "Split at a page"],
  ["R", "Retry"],
  ["V", "Upload a corrected version"],
  ["D", "Timeline, scores and virus scan"],
  ["Z", "Zoom"],
];

export const showShortcuts = () =>
  openDialog("Keys", () =>
    renderTable(
      ["Key", "Action"],
      SHORTCUTS.map(([keys, action]) => [keys.split(" ").map((key) => h("kbd", key)), action]),
    ),
  );
