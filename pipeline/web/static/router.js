// Renders the page that the URL fragment names: #/<name>/<id>?<query>.

import { renderEmptyState, setChildren } from "./dom.js";

const main = document.querySelector("main");
// The scroll position and focused link of each visited page, by fragment.
const positionByHash = new Map();
let rendererByName, pageController, renderedHash, lastListHash;

// Each renderer is `async ({ name, id, query, signal }) => element`. `signal` aborts on leaving.
export function startRouter(renderers) {
  rendererByName = renderers;
  addEventListener("hashchange", renderCurrentPage);
  return renderCurrentPage();
}

// Unlike assigning location.hash, this also renders the current page again.
export function navigateTo(hash) {
  if (hash === location.hash) renderedHash = undefined;
  positionByHash.delete(hash);
  if (hash === location.hash) renderCurrentPage();
  else location.hash = hash;
}

// The fragment of the last page that was not a document, if any.
export const getLastListHash = () => lastListHash;

async function renderCurrentPage() {
  pageController?.abort();
  pageController = new AbortController();
  const { signal } = pageController;
  const hash = location.hash || "#/queue";
  const [path, queryString] = hash.slice(2).split("?");
  const [requestedName, id] = path.split("/");
  const name = Object.hasOwn(rendererByName, requestedName) ? requestedName : "queue";
  const query = Object.fromEntries(new URLSearchParams(queryString));

  if (renderedHash !== undefined && !main.inert) {
    const focusedHref = document.activeElement.closest("main a.open")?.href;
    positionByHash.set(renderedHash, { scrollTop: main.scrollTop, focusedHref });
  }
  // The previous page stays visible while this one loads, and must not receive input.
  main.inert = true;
  const page = await rendererByName[name]({ name, id, query, signal }).catch((error) =>
    renderEmptyState("This cannot be shown", error.message),
  );
  if (signal.aborted) return;
  setChildren(main, page).inert = false;
  renderedHash = name === "documents" ? undefined : hash;
  if (name !== "documents") lastListHash = hash;
  restorePosition(positionByHash.get(hash));
  for (const link of document.querySelectorAll(".top nav a")) {
    link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  }
}

function restorePosition({ scrollTop = 0, focusedHref } = {}) {
  const focusedLink = [...main.querySelectorAll("a.open")].find(({ href }) => href === focusedHref);
  (focusedLink ?? main.querySelector("[data-focus]"))?.focus({ preventScroll: true });
  main.scrollTop = scrollTop;
}
