// A reviewer's unsaved edits to one document. They are kept in sessionStorage until saved.

import { createRow, mergeCells, mergeRows, subtractSentCells, subtractSentRows } from "./merge.js";

const getStorageKey = (documentId) => `edits:${documentId}`;

export class Draft {
  #doc;
  #storageKey;
  // `fields` is { values, conflicts, base }. Each of `tables` is { rows, base }; see merge.js.
  // `sent` has the edits of a confirmed save whose result has not been loaded yet, and `requests`
  // the decisions whose response never arrived.
  #state;

  constructor(doc) {
    this.#doc = doc;
    this.#storageKey = getStorageKey(doc.id);
    this.#state = JSON.parse(sessionStorage.getItem(this.#storageKey)) ?? this.#createState();
  }

  get isEditable() {
    return this.#doc.decisions.includes("correct");
  }

  get hasEdits() {
    const { fields, tables } = this.#state;
    return Object.keys({ ...fields.values, ...tables }).length > 0;
  }

  get hasConflicts() {
    const { fields, tables } = this.#state;
    const rows = [fields, ...Object.values(tables).flatMap((table) => table.rows)];
    return this.isEditable && rows.some((row) => row.rowConflict || hasKeys(row.conflicts));
  }

  // The edits in the format of a decision's request body.
  get body() {
    if (!this.isEditable) return {};
    const tables = mapValues(this.#state.tables, ({ rows }) =>
      rows.map(({ row, values }) => ({ row, values })),
    );
    return { fields: this.#state.fields.values, tables };
  }

  get fields() {
    return this.isEditable ? this.#state.fields : { values: {} };
  }

  get comment() {
    return this.#state.comment;
  }

  set comment(text) {
    this.#state.comment = text;
    this.#store();
  }

  get unconfirmedRequests() {
    return this.#state.requests;
  }

  // [label, text] pairs that the form cannot show, because the document was decided or retyped.
  get orphanedEntries() {
    const isLocked = !this.isEditable && !this.#doc.working;
    return [...this.#state.orphanedEntries, ...(isLocked ? this.#listEntries() : [])];
  }

  // The part of a saved cell that a reviewer edits: an invoice's value, or a card's text.
  getCellText(cell) {
    return cell?.[this.#doc.form.edits] ?? "";
  }

  getRows(tableName) {
    const editedRows = this.isEditable && this.#state.tables[tableName]?.rows;
    const savedRows = this.#doc.tables[tableName] ?? [];
    return editedRows || savedRows.map((_, index) => ({ ...createRow(index + 1), key: index + 1 }));
  }

  // An undefined `text` reverts the entry. Any change resolves the entry's conflict.
  setField(name, text) {
    setEntry(this.#state.fields, name, text);
    this.#store();
  }

  setCell(tableName, rowIndex, column, text) {
    this.updateRows(tableName, (rows) => setEntry(rows[rowIndex], column, text));
  }

  updateRows(tableName, update) {
    const table = (this.#state.tables[tableName] ??= {
      rows: this.getRows(tableName),
      base: this.#getSavedRows(tableName),
    });
    update(table.rows);
    this.#dropUnchangedTables();
    this.#store();
  }

  // Records a decision before it is sent, so that it can be looked up if the response is lost.
  startRequest(decision, sendsEdits) {
    const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
    const { fields, tables } = structuredClone(this.#state);
    const request = { id, decision, edits: sendsEdits && this.isEditable && { fields, tables } };
    this.#state.requests.push(request);
    this.#store();
    return request;
  }

  // Call this when the server has refused `request`.
  cancelRequest(request) {
    this.#state.requests = this.#state.requests.filter(({ id }) => id !== request.id);
    this.#store();
  }

  // Edits that `request` did not include move to the resulting document, `resultId`.
  confirmRequest(request, resultId) {
    Object.assign(this.#state, { requests: [], sent: request.edits, comment: "" });
    // After a save the form stays in place, and its edits are needed until it is replaced.
    if (request.edits && request.decision !== "correct") this.#subtractSentEdits();
    this.moveTo(resultId);
  }

  moveTo(documentId) {
    sessionStorage.removeItem(this.#storageKey);
    this.#storageKey = getStorageKey(documentId);
    this.#store();
  }

  discard() {
    this.#state = { ...this.#createState(), requests: this.#state.requests };
    this.#store();
  }

  discardOrphanedEntries() {
    this.#state.orphanedEntries = [];
    if (this.isEditable) this.#store();
    else this.discard();
  }

  // Merges the edits with the loaded document, cell by cell.
  rebase() {
    const state = this.#state;
    if (state.sent) this.#subtractSentEdits();
    if (this.isEditable && state.formKind !== this.#getFormKind()) {
      const orphanedEntries = [...state.orphanedEntries, ...this.#listEntries()];
      Object.assign(state, { ...this.#createState(), orphanedEntries });
    } else if (this.isEditable) {
      const savedFields = this.#getTexts(this.#doc.fields);
      const mergedFields = mergeCells(state.fields, state.fields.base, savedFields);
      state.fields = { ...mergedFields, base: savedFields };
      state.tables = mapValues(state.tables, ({ rows, base }, name) => {
        const savedRows = this.#getSavedRows(name);
        return { rows: mergeRows(rows, base, savedRows), base: savedRows };
      });
      this.#dropUnchangedTables();
    }
    this.#store();
  }

  #subtractSentEdits() {
    const { fields, tables, sent } = this.#state;
    this.#state.fields = subtractSentCells(fields.values, sent.fields.values, fields.base);
    for (const [name, { rows: sentRows, base }] of Object.entries(sent.tables)) {
      const rows =
        tables[name]?.rows ?? base.map((_, index) => ({ ...createRow(), key: index + 1 }));
      tables[name] = subtractSentRows(rows, sentRows, base);
    }
    this.#state.sent = null;
    this.#dropUnchangedTables();
  }

  // Submitting a table resolves its findings, so a table that is unchanged is not submitted.
  #dropUnchangedTables() {
    const isUnchanged = (row, index) =>
      row.row === index + 1 && !row.rowConflict && !hasKeys(row.values);
    for (const [name, { rows, base }] of Object.entries(this.#state.tables)) {
      if (rows.length === base.length && rows.every(isUnchanged)) delete this.#state.tables[name];
    }
  }

  #createState() {
    return {
      formKind: this.#getFormKind(),
      fields: { values: {}, base: this.#getTexts(this.#doc.fields) },
      tables: {},
      orphanedEntries: [],
      requests: [],
      comment: "",
    };
  }

  // Invoices and receipts have the same fields.
  #getFormKind() {
    return this.#doc.form.edits === "value" ? "" : this.#doc.type;
  }

  #getTexts(cellByName) {
    return mapValues(cellByName, (cell) => this.getCellText(cell));
  }

  #getSavedRows(tableName) {
    return (this.#doc.tables[tableName] ?? []).map((row) => this.#getTexts(row));
  }

  #listEntries() {
    const cellEntries = Object.entries(this.#state.tables).flatMap(([tableName, { rows }]) =>
      rows.flatMap(({ values }, index) =>
        Object.entries(values).map(([column, text]) => [
          `${tableName}, row ${index + 1}, ${column}`,
          text,
        ]),
      ),
    );
    return [...Object.entries(this.#state.fields.values), ...cellEntries];
  }

  #store() {
    const { orphanedEntries, requests, comment } = this.#state;
    const hasContent = this.hasEdits || orphanedEntries.length || requests.length || comment;
    if (hasContent) sessionStorage.setItem(this.#storageKey, JSON.stringify(this.#state));
    else sessionStorage.removeItem(this.#storageKey);
  }
}

const hasKeys = (object = {}) => Object.keys(object).length > 0;

const mapValues = (object, transform) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, transform(value, key)]));

function setEntry({ values, conflicts }, name, text) {
  delete conflicts?.[name];
  if (text === undefined) delete values[name];
  else values[name] = text;
}
