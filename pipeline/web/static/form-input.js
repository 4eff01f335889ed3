// The input for one field or table cell, with its conflict and its alternative values.

import { getJson } from "./api.js";
import { h, renderButton, setChildren } from "./dom.js";

const SUGGESTION_DELAY_MILLISECONDS = 200;

// `form` is { draft, viewer, isEditable, listInputs }. `path` is { name } or { table, row, name }.
// `edits` is the draft's { values, conflicts } for the row, and `store` updates it.
// Returns the input, and the notes to show below it.
export function createCellInput(form, { path, label, cell, edits, store, isUncertain }) {
  const { draft, viewer, isEditable } = form;
  const savedText = isEditable ? draft.getCellText(cell) : (cell?.value ?? "");
  const enteredText = edits.values[path.name];
  const input = renderControl(path.name, enteredText ?? savedText, isEditable);
  input.ariaLabel = label;
  Object.assign(input.dataset, path);
  const conflictNote = path.name in (edits.conflicts ?? {}) && renderConflict();
  const alternatives = (isEditable && cell?.alternatives) || [];

  function updateStyle(text) {
    input.classList.toggle("uncertain", Boolean(isUncertain) && text === undefined);
    input.classList.toggle("entered", text !== undefined);
  }

  function recordEntry(text) {
    store(text);
    updateStyle(text);
    input.ariaInvalid = null;
    input.errorElement?.remove();
    if (conflictNote) conflictNote.remove();
  }

  function replaceText(text) {
    input.value = text ?? savedText;
    recordEntry(text);
    focusInput(input);
  }

  function selectAlternative(alternative) {
    replaceText(draft.getCellText(alternative));
    viewer.highlightCell(alternative);
  }

  function renderConflict() {
    input.ariaInvalid = "true";
    return h(
      "p.conflict",
      path.table && `${label}: `,
      ["Another reviewer saved “", h("bdi", savedText), "”. You typed “"],
      [h("bdi", enteredText), "”."],
      renderButton("Keep mine", () => replaceText(enteredText)),
      renderButton("Use theirs", () => replaceText(undefined)),
    );
  }

  function renderAlternative(alternative, index) {
    const text = h("bdi", draft.getCellText(alternative));
    const button = renderButton(text, () => selectAlternative(alternative), {
      key: `Alt+${index + 1}`,
    });
    button.addEventListener("pointerenter", () => viewer.highlightCell(alternative));
    return button;
  }

  function handleKey(event) {
    if (event.ctrlKey || event.metaKey || event.isComposing) return;
    const alternative = event.altKey && alternatives[event.code.replace("Digit", "") - 1];
    if (!alternative && event.key !== "Enter") return;
    event.preventDefault();
    if (alternative) return selectAlternative(alternative);
    if (input.classList.contains("uncertain")) recordEntry(input.value);
    const inputs = form.listInputs();
    const laterInputs = inputs.slice(inputs.indexOf(input) + 1);
    const nextUncertain = isUncertain && laterInputs.find((later) => later.matches(".uncertain"));
    // The last input keeps the focus, so that further text cannot trigger shortcuts.
    focusInput(nextUncertain || laterInputs[0]);
  }

  updateStyle(enteredText);
  input.addEventListener("input", () =>
    recordEntry(input.value === savedText ? undefined : input.value),
  );
  input.addEventListener("focus", () => viewer.highlightCell(cell));
  input.addEventListener("keydown", handleKey);
  const reasons = (isUncertain && cell?.reasons) || [];
  const notes = [
    conflictNote,
    reasons.length > 0 && h("p.reasons.muted", reasons.join(" ")),
    alternatives.length > 0 &&
      h("p.alternatives", h("span.muted", "Or"), alternatives.map(renderAlternative)),
    isEditable && path.name === "supplier_name" && attachSupplierSuggestions(input),
  ];
  return { input, notes };
}

function attachSupplierSuggestions(input) {
  const datalist = h("datalist", { id: "supplier-suggestions" });
  let timer;
  async function loadSuggestions() {
    const query = input.value;
    const { suggestions } = await getJson("suppliers/suggestions", { q: query });
    if (query !== input.value) return;
    const options = suggestions.map(({ name }) => h("option", { value: name }));
    setChildren(datalist, options);
  }
  input.setAttribute("list", datalist.id);
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => loadSuggestions().catch(() => {}), SUGGESTION_DELAY_MILLISECONDS);
  });
  return datalist;
}

const BOOLEAN_FIELDS = ["credit_note", "paid"];

function renderControl(name, value, isEditable) {
  if (!BOOLEAN_FIELDS.includes(name) || !["", "true", "false"].includes(value)) {
    const attributes = { value, dir: "auto", autocomplete: "off", spellcheck: "false" };
    return h("input", { ...attributes, readonly: !isEditable });
  }
  const renderOption = (code, text) =>
    (isEditable || code === value) && h("option", { value: code, selected: code === value }, text);
  return h(
    "select",
    !value && renderOption("", ""),
    renderOption("false", "No"),
    renderOption("true", "Yes"),
  );
}

export function focusInput(input) {
  input?.focus();
  input?.select?.();
}
