// Dialogs that create a type, and edit its fields, tables and columns.

import { getJson, postJson } from "./api.js";
import { openDialog } from "./dialogs.js";
import { h, renderButton, setChildren } from "./dom.js";
import { formatLabel } from "./format.js";
import { refreshOverview } from "./overview.js";

const KINDS = ["text", "code", "date", "number"];
const EMPTY_TYPE = { fields: [], tables: {}, kinds: {}, in_examples: { fields: [], tables: {} } };
const SAVE_TIMEOUT_SECONDS = 60;

// Returns { element, readForm }. `readForm` returns the request body's fields, tables and kinds.
export function createFormEditor(type = EMPTY_TYPE) {
  // A saved name is kept as it is. A typed one is normalized like those that the document page adds.
  const readName = ({ value, defaultValue }) =>
    value === defaultValue ? value : value.trim().toLowerCase().replace(/\s+/g, "_");

  function renderEntry(noun, name, isLocked, ...controls) {
    const title = isLocked && "An example has this name, so it cannot be changed.";
    const attributes = { value: name, maxlength: 100, dir: "auto", readonly: isLocked, title };
    const input = h("input", { ...attributes, "aria-label": noun, placeholder: noun });
    const removeEntry = () => (entry.closest(".name-list > *") ?? entry).remove();
    const removeAttributes = { type: "button", "aria-label": "Remove", disabled: isLocked };
    const removeButton = h("button.subtle", { ...removeAttributes, onclick: removeEntry }, "×");
    const entry = h("div.name-entry", input, controls, removeButton);
    return entry;
  }

  // `renderItem(name)` returns an element whose first input has the name.
  function renderList(action, names, renderItem) {
    const list = h("div.name-list", names.map(renderItem));
    function addItem() {
      list.append(renderItem(""));
      list.lastChild.querySelector("input").focus();
    }
    return { list, element: h("div.stack", list, renderButton(action, addItem)) };
  }

  function renderValueList(noun, names, lockedNames = []) {
    return renderList(`Add ${noun.toLowerCase()}`, names, (name) => {
      const options = KINDS.map((kind) =>
        h("option", { value: kind, selected: kind === type.kinds[name] }, formatLabel(kind)),
      );
      const select = h("select", { "aria-label": "Kind" }, options);
      return renderEntry(`${noun} name`, name, lockedNames.includes(name), select);
    });
  }

  const getEntry = (map, name) => (Object.hasOwn(map, name) ? map[name] : undefined);
  const initialFields = type.fields.length || Object.keys(type.tables).length ? type.fields : [""];
  const fields = renderValueList("Field", initialFields, type.in_examples.fields);
  const tables = renderList("Add table", Object.keys(type.tables), (name) => {
    const lockedColumns = getEntry(type.in_examples.tables, name);
    const columns = renderValueList("Column", getEntry(type.tables, name) ?? [""], lockedColumns);
    return h("fieldset", renderEntry("Table name", name, Boolean(lockedColumns)), columns.element);
  });
  const noValuesInput = h("input", { type: "checkbox" });
  const noValuesLabel = h("label.checkbox", noValuesInput, "Publish its documents without values");
  const lists = h("div.stack", h("h3", "Fields"), fields.element, h("h3", "Tables"), tables.element);
  noValuesInput.addEventListener("change", () => (lists.hidden = noValuesInput.checked));

  function readForm() {
    if (noValuesInput.checked) return {};
    const kinds = new Map();
    const readNames = (list) =>
      [...list.children].flatMap((entry) => {
        const name = readName(entry.querySelector("input"));
        if (name) kinds.set(name, entry.querySelector("select").value);
        return name || [];
      });
    const tableEntries = [...tables.list.children]
      .map((table) => [
        readName(table.querySelector("input")),
        readNames(table.querySelector(".name-list")),
      ])
      .filter(([name, columns]) => name || columns.length);
    const form = { fields: readNames(fields.list), tables: Object.fromEntries(tableEntries) };
    if (Object.keys(form.tables).length < tableEntries.length)
      throw new Error("Two tables have the same name.");
    if (!kinds.size && !tableEntries.length)
      throw new Error("Add a field or a table, or choose to publish without values.");
    return { ...form, kinds: Object.fromEntries(kinds) };
  }

  const hasExampleNames = Object.values(type.in_examples).some((names) => Object.keys(names).length);
  return { element: h("div.stack.form-editor", lists, !hasExampleNames && noValuesLabel), readForm };
}

// Like openDialog, for a form that stays open while `submit` runs, and shows its error.
export const openFormDialog = (heading, content, action, submit) =>
  openDialog(heading, (respond) => {
    const [message, button] = [h("div", { role: "alert" }), h("button.primary", action)];
    async function onsubmit(event) {
      event.preventDefault();
      button.disabled = true;
      setChildren(message, h("p.muted", "Saving…"));
      try {
        respond(await submit());
      } catch (error) {
        setChildren(message, h("p.callout.error", error.message));
        button.disabled = false;
      }
    }
    const oninput = () => button.disabled || setChildren(message);
    return h("form.stack", { onsubmit, oninput }, content, message, button);
  });

export const renderTypeNameInput = () =>
  h("input", { required: true, maxlength: 100, dir: "auto", autofocus: true });

export const hasValues = (type) => type.fields.length + Object.keys(type.tables).length > 0;

// Resolves to the new type's name, or to null.
export function promptNewType() {
  const [nameInput, editor] = [renderTypeNameInput(), createFormEditor()];
  const content = [h("label", "Type name", nameInput), editor.element];
  return openFormDialog("New type", content, "Create type", () =>
    saveType("types", { name: nameInput.value, ...editor.readForm() }),
  );
}

// Resolves to `name` once the changes are in use, or to null.
export async function promptTypeFields(name) {
  const type = await findType(name);
  if (!type) throw new Error(`${formatLabel(name)} is not a type with editable fields.`);
  const editor = createFormEditor(type);
  const note = !hasValues(type) && h("p.muted", "It has no fields yet, so nothing is extracted.");
  return openFormDialog(`Fields of ${formatLabel(name)}`, [note, editor.element], "Save", () => {
    const form = editor.readForm();
    if (!form.fields && !hasValues(type)) return name;
    return saveType(`types/${encodeURIComponent(name)}`, { version: type.version, ...form });
  });
}

// Returns `choice` with a type that is ready to use, or null. An empty `choice.type` is a new type.
// A type without fields would publish the document empty at once, so its fields are asked for first.
export async function completeTypeChoice(choice) {
  const type = choice.type && (await findType(choice.type));
  if (choice.type && (!type || hasValues(type))) return choice;
  const name = await (type ? promptTypeFields(type.name) : promptNewType());
  return name && { ...choice, type: name };
}

const findType = async (name) => (await getJson("types")).types.find((type) => type.name === name);

// The definition is a file in type-examples, which takes effect after its virus scan.
async function saveType(path, body) {
  const { name } = await postJson(path, body);
  const deadline = Date.now() + SAVE_TIMEOUT_SECONDS * 1000;
  while ((await getJson("types")).saving.includes(name)) {
    if (Date.now() > deadline)
      throw new Error("The type is saved, but has not been processed yet. See the Status page.");
    await new Promise((resolve) => setTimeout(resolve, 300));
  }
  await refreshOverview();
  return name;
}
