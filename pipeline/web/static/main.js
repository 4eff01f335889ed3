// The entry point: the list of pages, and the controls that work on every page.

import { showShortcuts } from "./dialogs.js";
import { renderDocumentPage } from "./document.js";
import { startOverviewRefresh } from "./overview.js";
import { renderProgressPage } from "./progress-page.js";
import { renderQualityPage } from "./quality-page.js";
import { renderQueuePage } from "./queue.js";
import { startWatching } from "./returned-documents.js";
import { startRouter } from "./router.js";
import { renderSearchPage } from "./search.js";
import { bindShortcuts } from "./shortcuts.js";
import { renderStatusPage } from "./status.js";
import { renderSuppliersPage } from "./suppliers.js";
import { renderTeachPage } from "./teach-page.js";
import { enableFileDrop, openFilePicker } from "./upload.js";
import { renderUploadsPage } from "./uploads-page.js";

// The key is the first segment of the URL fragment. The navigation links are in index.html.
const PAGES = {
  documents: renderDocumentPage,
  progress: renderProgressPage,
  quality: renderQualityPage,
  queue: renderQueuePage,
  search: renderSearchPage,
  status: renderStatusPage,
  suppliers: renderSuppliersPage,
  teach: renderTeachPage,
  uploads: renderUploadsPage,
};

function focusSearch() {
  const queryInput = document.querySelector("main input[name=q]");
  if (queryInput) queryInput.select();
  else location.hash = "#/search";
}

bindShortcuts(document, {
  q: () => (location.hash = "#/queue"),
  "/": focusSearch,
  u: () => openFilePicker(),
  "?": showShortcuts,
});
document.getElementById("upload").addEventListener("click", () => openFilePicker());
document.getElementById("help").addEventListener("click", showShortcuts);
enableFileDrop();
startWatching();
await startRouter(PAGES);
startOverviewRefresh();
