// A document's page images, with a box around the focused value and each search match.

import { getPageImageUrl } from "./api.js";
import { h, renderButton, renderEmptyState } from "./dom.js";

const BOX_MARGIN = 0.004;

export function createPageViewer(doc) {
  const box = h("div.box");
  const imageByPage = new Map(doc.pictures.map((image) => [image.page, renderImage(doc, image)]));
  const figures = doc.pictures.map(({ page, damage }) =>
    h(
      "figure",
      h("figcaption.muted", `Page ${page}`, damage && ` · ${damage}`),
      imageByPage.get(page),
    ),
  );
  const pages = h(
    "div.pages",
    { tabindex: 0, "aria-label": "Pages" },
    figures.length ? figures : renderPlaceholder(doc),
  );

  function highlightCell(cell) {
    box.remove();
    if (!cell?.box || !imageByPage.has(cell.page)) return;
    showBox(box, cell);
    box.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  function showBox(element, { page, box: [left, top, right, bottom] }) {
    const insets = [top, 1 - right, 1 - bottom, left];
    element.style.inset = insets.map((inset) => `${100 * (inset - BOX_MARGIN)}%`).join(" ");
    imageByPage.get(page).append(element);
    return element;
  }

  const matchBoxes = (doc.matches?.boxes ?? [])
    .filter(({ page }) => imageByPage.has(page))
    .map((match) => showBox(h("div.match-box"), match));
  if (matchBoxes.length) {
    // The observer first fires when the viewer has been added to the page and laid out.
    const observer = new ResizeObserver(() => {
      if (!pages.isConnected) return;
      observer.disconnect();
      matchBoxes[0].scrollIntoView({ block: "center", inline: "nearest" });
    });
    observer.observe(pages);
  }

  function toggleZoom() {
    pages.classList.toggle("zoomed");
    box.scrollIntoView({ block: "center", inline: "center" });
  }

  const zoomButton = figures.length > 0 && renderButton("Zoom", toggleZoom, { key: "Z" });
  return { element: h("div.viewer", pages, zoomButton), highlightCell, toggleZoom };
}

function renderImage(doc, { page, width, height }) {
  const image = h("img", {
    src: getPageImageUrl(doc, page),
    alt: `Page ${page}`,
    loading: "lazy",
    draggable: "false",
  });
  const element = h("div.page-image", image);
  element.style.aspectRatio = `${width} / ${height}`;
  image.addEventListener("error", () =>
    image.replaceWith(h("p.empty.muted", "This page cannot be rendered.")),
  );
  return element;
}

function renderPlaceholder(doc) {
  if (doc.pages.length)
    return renderEmptyState("An XML invoice", "It has no image. Its values are the sender's own.");
  if (doc.state === "QUARANTINED")
    return renderEmptyState("Quarantined", "An infected file is never shown.");
  return renderEmptyState(
    "No pages to show",
    "Pages appear once a file has been scanned, read and split.",
  );
}
