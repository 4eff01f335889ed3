// Element construction. Strings become text nodes, so document content is never parsed as HTML.

// Hyperscript: h("button.primary", attributes, ...children). `attributes` is optional.
export function h(selector, ...children) {
  const [tagName, ...classNames] = selector.split(".");
  const element = document.createElement(tagName);
  element.classList.add(...classNames.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(element, children);
}

// Falsy children are omitted, so a number must be passed as a string.
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

// Leaves unchanged content in place, so that it keeps its focus and text selection.
export function replaceIfChanged(container, content) {
  const updated = h("div", content);
  if (!updated.isEqualNode(container)) container.replaceChildren(...updated.childNodes);
}

export const renderKey = (key) => h("kbd", { "aria-hidden": "true" }, key);

export const renderButton = (text, onclick, { key, style = "" } = {}) =>
  h(`button.${style}`, { type: "button", onclick }, text, key && renderKey(key));

// Each cell has its heading in `data-heading`, which labels it when rows are stacked on a phone.
export function renderTable(headings, rows) {
  const renderCell = (content, index) => h("td", { "data-heading": headings[index] }, content);
  const headerCells = headings.map((heading) => h("th", heading));
  const bodyRows = rows.map((cells) => h("tr", cells.map(renderCell)));
  return h("table.data-table.stacked", h("thead", h("tr", headerCells)), h("tbody", bodyRows));
}

export const renderEmptyState = (title, advice) =>
  h("div.empty", h("h2", title), h("p.muted", advice));

const MAX_TOASTS = 3;

// `severity` is "" or "error".
export function showToast(content, severity = "") {
  const toast = h(`div.toast.${severity}`, content);
  const container = document.getElementById("toasts");
  container.append(toast);
  if (container.children.length > MAX_TOASTS) container.firstChild.remove();
  setTimeout(() => toast.remove(), severity === "error" ? 12_000 : 4000);
}
