// A document's fields and tables as inputs, with the uncertain ones first.

import { h, renderButton, setChildren } from "./dom.js";
import { createCellInput, focusInput } from "./form-input.js";
import { renderTableSection } from "./form-table.js";
import { formatLabel, getBlockingFindings } from "./format.js";

const MIN_CONFIDENCE = 0.8;
const ORIGIN_LABELS = { person: "Checked by a person", derived: "Inferred, not printed" };

export function createValuesForm(doc, draft, viewer) {
  const { isEditable } = draft;
  const isUnderReview = isEditable && doc.state !== "PUBLISHED";
  const flaggedFindings = isUnderReview ? getBlockingFindings(doc) : [];
  const flaggedNames = new Set(flaggedFindings.map((finding) => finding.field));
  if (flaggedFindings.some(({ code }) => code === "unknown-supplier"))
    flaggedNames.add("supplier_id");
  const element = h("div.values");
  const listInputs = () => [...element.querySelectorAll("[data-name]")];
  const hasLowConfidence = (cell) => isUnderReview && cell?.confidence < MIN_CONFIDENCE;
  const isUncertain = (name) => flaggedNames.has(name) || hasLowConfidence(doc.fields[name]);
  const form = { doc, draft, viewer, isEditable, flaggedFindings, listInputs, hasLowConfidence };

  const findInput = ({ table, row, name }) =>
    listInputs().find(
      ({ dataset }) =>
        dataset.name === name && dataset.table === table && dataset.row === row?.toString(),
    );
  // `name` is a field, or a table whose first input is returned.
  const findFirstInput = (name) =>
    listInputs().find(({ dataset }) => (dataset.table ?? dataset.name) === name);

  function renderField(name) {
    const cell = doc.fields[name];
    const { input, notes } = createCellInput(form, {
      path: { name },
      label: formatLabel(name),
      cell,
      edits: draft.fields,
      store: (text) => draft.setField(name, text),
      isUncertain: isUncertain(name),
    });
    const savedText = draft.getCellText(cell);
    const isEdited = cell && (draft.fields.values[name] ?? savedText) !== savedText;
    const remark = isEdited ? ["Saved: ", h("bdi", savedText)] : describeCell(cell);
    const label = h("label.field", h("span", formatLabel(name)), input, h("small.muted", remark));
    return h("div.field-group", label, notes);
  }

  function describeCell(cell) {
    if (!cell) return "Not found";
    if (cell.confidence < MIN_CONFIDENCE) return `${Math.round(100 * cell.confidence)}% confidence`;
    if (!cell.text || cell.text === cell.value) return ORIGIN_LABELS[cell.origin];
    if (isEditable && doc.form.edits === "text") return ["Stored as ", h("bdi", cell.value)];
    return ORIGIN_LABELS[cell.origin] ?? ["Printed ", h("bdi", cell.text)];
  }

  function renderFieldSections() {
    const editedNames = Object.keys(draft.fields.values);
    const expectedNames = isEditable ? [...doc.form.usual, ...flaggedNames, ...editedNames] : [];
    const allNames = [...new Set([...doc.form.fields, ...Object.keys(doc.fields), ...editedNames])];
    const {
      uncertain = [],
      certain = [],
      hidden = [],
    } = Object.groupBy(allNames, (name) => {
      if (!(name in doc.fields || expectedNames.includes(name))) return "hidden";
      return isUncertain(name) ? "uncertain" : "certain";
    });
    const fieldList = h("div", certain.map(renderField));
    function addField(name) {
      if (!findFirstInput(name)) fieldList.append(renderField(name));
      focusInput(findFirstInput(name));
    }
    const isCustomType = doc.form.edits === "text";
    return [
      uncertain.length > 0 && h("section", h("h2", "To check"), uncertain.map(renderField)),
      (certain.length > 0 || isEditable) && h("h2", "Fields"),
      fieldList,
      isEditable &&
        (isCustomType ? renderFieldNameForm(addField) : renderFieldSelect(hidden, addField)),
    ];
  }

  function clearErrors() {
    for (const input of listInputs().filter(({ errorElement }) => errorElement?.isConnected)) {
      input.errorElement.remove();
      input.ariaInvalid = null;
    }
  }

  // `entries` are the invalid values of a 422 response. `action` is a button for the last one.
  function showErrors(entries, action) {
    clearErrors();
    const inputs = entries.flatMap((entry, index) => {
      const input = findInput(entry);
      if (!input) return [];
      const prefix = entry.table && `Row ${entry.row}, ${formatLabel(entry.name).toLowerCase()}: `;
      const content = [prefix, entry.message, index === entries.length - 1 && action];
      input.ariaInvalid = "true";
      input.errorElement = h("p.field-error", { role: "alert" }, content);
      input.closest(".field, table").after(input.errorElement);
      return input;
    });
    focusInput(inputs[0]);
  }

  // Gives the focus and selection of `previousInput`, from an earlier form, to the same cell.
  function restoreFocus({ dataset, value, selectionStart, selectionEnd }) {
    const input = findInput(dataset);
    input?.focus({ preventScroll: true });
    const mapOffset = (offset) => (offset === value.length ? input.value.length : offset);
    input?.setSelectionRange?.(mapOffset(selectionStart), mapOffset(selectionEnd));
  }

  const tableNames = Object.keys({ ...(isEditable && doc.form.tables), ...doc.tables });
  const tables = tableNames.map((name) => renderTableSection(form, name));
  const [uncertainFields, ...otherFields] = renderFieldSections();
  setChildren(
    element,
    uncertainFields,
    tables.filter((section) => section.matches(".flagged")),
    otherFields,
    tables.filter((section) => !section.matches(".flagged")),
  );
  return {
    element,
    showErrors,
    clearErrors,
    restoreFocus,
    focusFirst: () => focusInput(element.querySelector(".uncertain") ?? listInputs()[0]),
    focusField: (name) => focusInput(findFirstInput(name)),
    focusConflict: () => element.querySelector(".conflict button")?.focus(),
  };
}

// A custom type can have any field.
function renderFieldNameForm(addField) {
  const attributes = { "aria-label": "Field to add", placeholder: "Name of a new field" };
  const input = h("input", { ...attributes, maxlength: 100 });
  const onsubmit = (event) => {
    event.preventDefault();
    const name = input.value.trim().toLowerCase().replace(/\s+/g, "_");
    input.value = "";
    if (name) addField(name);
  };
  return h("form.add-controls", { onsubmit }, input, h("button", "Add field"));
}

function renderFieldSelect(names, addField) {
  const options = names.map((name) => h("option", { value: name }, formatLabel(name)));
  const select = h("select", { "aria-label": "Field to add" }, options);
  const button = renderButton("Add field", () => {
    addField(select.value);
    select.selectedOptions[0].remove();
    controls.hidden = !select.length;
  });
  const controls = h("div.add-controls", { hidden: !names.length }, select, button);
  return controls;
}
