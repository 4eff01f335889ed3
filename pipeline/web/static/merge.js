// Three-way merge of unsaved edits with values that another reviewer saved in the meantime.
//
// `base` has the texts when editing began, and `saved` the current ones. An edited row is
// { key, row, values, conflicts }, where `row` is the 1-based number of its saved row, if any.

// Returns the `values` that still differ from `saved`, and by name, the saved text of each conflict.
// A null in `base` marks a text that this reviewer saved, which cannot conflict.
export function mergeCells({ values, conflicts = {} }, base, saved) {
  const merged = { values: {}, conflicts: {} };
  for (const [name, text] of Object.entries(values)) {
    const savedText = saved[name] ?? "";
    const baseText = base[name] === null ? savedText : (base[name] ?? "");
    const isChangedByOthers = savedText !== baseText;
    if (isChangedByOthers && (text === savedText || text === baseText)) continue;
    merged.values[name] = text;
    if (isChangedByOthers || name in conflicts) merged.conflicts[name] = savedText;
  }
  return merged;
}

// `rowConflict` is "removed-by-them" for an edited row that is no longer saved, and
// "removed-by-you" for a removed row that the other reviewer has edited.
export function mergeRows(editedRows, baseRows, savedRows) {
  const savedIndexes = alignRows(baseRows, savedRows);
  const rows = editedRows.flatMap((row) => {
    if (!row.row) return row;
    const [base, savedIndex] = [baseRows[row.row - 1], savedIndexes[row.row - 1]];
    if (savedIndex !== undefined)
      return { ...row, row: savedIndex + 1, ...mergeCells(row, base, savedRows[savedIndex]) };
    if (Object.entries(row.values).every(([name, text]) => text === base[name])) return [];
    return { key: row.key, values: { ...base, ...row.values }, rowConflict: "removed-by-them" };
  });
  const baseIndexes = new Map(savedIndexes.map((savedIndex, index) => [savedIndex, index]));
  const keptNumbers = new Set(rows.map((row) => row.row));
  for (const [index, savedRow] of savedRows.entries()) {
    const base = baseRows[baseIndexes.get(index)];
    if (keptNumbers.has(index + 1) || (base && measureSimilarity(base, savedRow) === 1)) continue;
    const nextIndex = rows.findIndex((row) => row.row > index + 1);
    const row = createRow(index + 1);
    if (base) row.rowConflict = "removed-by-you";
    rows.splice(nextIndex < 0 ? rows.length : nextIndex, 0, row);
  }
  return rows;
}

export const createRow = (savedNumber) => ({ key: Math.random(), row: savedNumber, values: {} });

// Returns the index in `newRows` of each of `oldRows`, or undefined for a removed row.
// The alignment keeps the row order and maximizes the number of equal cells.
export function alignRows(oldRows, newRows) {
  // The constant pairs rows that have the same position but no equal cell.
  const scorePair = (i, j) => 0.001 + measureSimilarity(oldRows[i], newRows[j]) ** 2;
  const scores = Array.from(
    { length: oldRows.length + 1 },
    () => new Float64Array(newRows.length + 1),
  );
  for (let i = oldRows.length - 1; i >= 0; i--) {
    for (let j = newRows.length - 1; j >= 0; j--) {
      const pairedScore = scores[i + 1][j + 1] + scorePair(i, j);
      scores[i][j] = Math.max(pairedScore, scores[i + 1][j], scores[i][j + 1]);
    }
  }
  const newIndexes = oldRows.map(() => undefined);
  for (let i = 0, j = 0; i < oldRows.length && j < newRows.length;) {
    if (scores[i][j] === scores[i + 1][j + 1] + scorePair(i, j)) newIndexes[i++] = j++;
    else if (scores[i][j] === scores[i + 1][j]) i++;
    else j++;
  }
  return newIndexes;
}

function measureSimilarity(row, otherRow) {
  const names = Object.keys({ ...row, ...otherRow }).filter((name) => row[name] || otherRow[name]);
  const equalCount = names.filter((name) => row[name] === otherRow[name]).length;
  return names.length ? equalCount / names.length : 1;
}

// Returns the edits made after `sentValues` were submitted, and the base that includes those.
export function subtractSentCells(values, sentValues, base) {
  const remaining = { values: { ...values }, base: { ...base, ...sentValues } };
  for (const [name, sentText] of Object.entries(sentValues)) {
    const text = values[name] ?? base[name] ?? "";
    if (text === sentText) delete remaining.values[name];
    else [remaining.values[name], remaining.base[name]] = [text, null];
  }
  return remaining;
}

export function subtractSentRows(rows, sentRows, baseRows) {
  const rowByKey = new Map(rows.map((row) => [row.key, row]));
  const remainingBase = [];
  for (const sentRow of sentRows) {
    const base = baseRows[sentRow.row - 1] ?? {};
    const row = rowByKey.get(sentRow.key);
    // The server drops empty rows.
    const isEmpty = !Object.values({ ...base, ...sentRow.values }).some((text) => text?.trim());
    const remaining = subtractSentCells(row?.values ?? sentRow.values, sentRow.values, base);
    if (!isEmpty) remainingBase.push(remaining.base);
    if (row && isEmpty) rowByKey.set(row.key, { key: row.key, values: remaining.values });
    else if (row)
      rowByKey.set(row.key, { key: row.key, row: remainingBase.length, values: remaining.values });
  }
  return { rows: [...rowByKey.values()], base: remainingBase };
}
