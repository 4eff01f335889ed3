// One of a document's tables as a grid of inputs.

import { h, renderButton, setChildren } from "./dom.js";
import { createCellInput, focusInput } from "./form-input.js";
import { formatLabel } from "./format.js";
import { createRow } from "./merge.js";

const ROW_CONFLICT_MESSAGES = {
  "removed-by-them": "Another reviewer removed this row, which you edited.",
  "removed-by-you": "You removed this row, which another reviewer edited.",
};

export function renderTableSection(form, tableName) {
  const { doc, draft, isEditable, flaggedFindings } = form;
  const savedRows = doc.tables[tableName] ?? [];
  const declaredColumns = isEditable ? (doc.form.tables[tableName] ?? []) : [];
  const columns = [...new Set([...declaredColumns, ...savedRows.flatMap(Object.keys)])];
  const isFlagged = flaggedFindings.some((finding) => finding.field === tableName);
  const section = h(isFlagged ? "section.flagged" : "section");

  const createRowAction = (update, focusedIndex) => () => {
    draft.updateRows(tableName, update);
    render();
    const input = section.querySelector(`[data-row="${focusedIndex + 1}"]`);
    focusInput(input ?? section.querySelector(".add-controls button"));
  };
  const insertRow = (index) => createRowAction((rows) => rows.splice(index, 0, createRow()), index);
  const removeRow = (index) => createRowAction((rows) => rows.splice(index, 1), index);
  const keepRow = (index) => createRowAction((rows) => delete rows[index].rowConflict, index);

  // A finding's `field` is only the table. Its message identifies the cell.
  const hasFinding = (rowNumber, column) =>
    flaggedFindings.some(({ message }) =>
      message.startsWith(`${column} in row ${rowNumber} of ${tableName} `),
    );

  function renderRow(row, index) {
    const controls = columns.map((column) => {
      const cell = savedRows[row.row - 1]?.[column];
      return createCellInput(form, {
        path: { table: tableName, row: index + 1, name: column },
        label: `${formatLabel(column)}, row ${index + 1} of ${formatLabel(tableName).toLowerCase()}`,
        cell,
        edits: row,
        store: (text) => draft.setCell(tableName, index, column, text),
        isUncertain: form.hasLowConfidence(cell) || hasFinding(row.row, column),
      });
    });
    const actions = [
      renderIconButton("+", `Insert a row above row ${index + 1}`, insertRow(index)),
      renderIconButton("×", `Remove row ${index + 1}`, removeRow(index)),
    ];
    const rowConflict =
      row.rowConflict &&
      h(
        "p.conflict",
        ROW_CONFLICT_MESSAGES[row.rowConflict],
        renderButton("Keep the row", keepRow(index)),
        renderButton("Remove the row", removeRow(index)),
      );
    const notes = [rowConflict, ...controls.flatMap((control) => control.notes)].filter(Boolean);
    return [
      h(
        "tr",
        h("th.muted", `${index + 1}`),
        controls.map(({ input }) => h("td", input)),
        isEditable && h("td.row-actions", actions),
      ),
      notes.length > 0 && h("tr", h("td", { colspan: columns.length + 2 }, notes)),
    ];
  }

  function render() {
    const rows = draft.getRows(tableName);
    const headerCells = ["", ...columns].map((column) => h("th", formatLabel(column)));
    setChildren(
      section,
      h("h2", formatLabel(tableName)),
      rows.length > 0 &&
        h("table.rows", h("thead", h("tr", headerCells)), h("tbody", rows.map(renderRow))),
      isEditable && h("div.add-controls", renderButton("Add row", insertRow(rows.length))),
    );
  }

  render();
  return section;
}

const renderIconButton = (icon, label, onclick) =>
  h("button.subtle", { type: "button", "aria-label": label, title: label, onclick }, icon);
