// File uploads by drag and drop or from the file picker.

import { uploadFile } from "./api.js";
import { h, showToast } from "./dom.js";
import { formatCount, formatNumber } from "./format.js";
import { getCachedOverview } from "./overview.js";
import { runWithProgress } from "./progress.js";
import { listEntries, saveEntry } from "./upload-log.js";

// The files of failed entries, which can be sent again until the page is reloaded.
const fileByEntryKey = new Map();

// `supersedes` is the id of the document that the one chosen file corrects.
export async function openFilePicker(supersedes) {
  const files = await selectFiles(!supersedes);
  addFiles(
    files.map((file) => ({ file, name: file.name })),
    supersedes,
  );
}

function selectFiles(allowsMultiple) {
  const { promise, resolve } = Promise.withResolvers();
  const input = h("input", { type: "file", multiple: allowsMultiple });
  input.addEventListener("change", () => resolve([...input.files]));
  input.click();
  return promise;
}

export const hasFile = (entry) => fileByEntryKey.has(entry.key);

export async function selectFileAgain(entry) {
  const [file] = await selectFiles(false);
  const isSameName = entry.name.split("/").at(-1) === file.name;
  addFiles([{ file, name: isSameName ? entry.name : file.name }], entry.supersedes);
}

export function enableFileDrop() {
  const dropZone = document.getElementById("drop-zone");
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    dropZone.hidden = false;
  });
  dropZone.addEventListener("dragleave", () => (dropZone.hidden = true));
  addEventListener("drop", async (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    dropZone.hidden = true;
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    const fileLists = items.map((item) => {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
      return entry?.isDirectory ? Array.fromAsync(iterateFiles(entry)) : { file, name: file.name };
    });
    addFiles((await Promise.all(fileLists)).flat());
  });
}

// Yields { file, name } for each file below `entry`. `file` is absent if it cannot be read.
async function* iterateFiles(entry) {
  const name = entry.fullPath.slice(1);
  try {
    if (entry.isFile) return yield { name, file: await new Promise(entry.file.bind(entry)) };
    const reader = entry.createReader();
    let children;
    while ((children = await new Promise(reader.readEntries.bind(reader))).length) {
      for (const child of children) yield* iterateFiles(child);
    }
  } catch {
    yield { name };
  }
}

async function addFiles(namedFiles, supersedes) {
  // A file that failed earlier replaces its entry.
  const failedEntries = listEntries().filter(({ status }) => status === "failed");
  const failedKeyByName = new Map(failedEntries.map(({ name, key }) => [name, key]));
  const entries = namedFiles.map(({ file, name }) => {
    const key = failedKeyByName.get(name) ?? `${Math.random()}`;
    failedKeyByName.delete(name);
    if (file) fileByEntryKey.set(key, file);
    return { key, name, supersedes, at: Date.now() };
  });
  if (entries.length !== 1) location.hash = "#/uploads";
  const startHash = location.hash;
  const [entry] = await sendEntries(entries);
  if (entries.length === 1 && location.hash === startHash)
    location.hash = entry.uploadId ? `#/search?upload_id=${entry.uploadId}` : "#/uploads";
}

// Uploads the file of each of `entries`, and returns the entries with their outcomes.
export const sendEntries = (entries) =>
  runWithProgress(async (reportProgress) => {
    for (const entry of entries) saveEntry({ ...entry, status: "pending", message: "" });
    const results = [];
    for (const [index, entry] of entries.entries()) {
      reportProgress(`Uploading ${index + 1} of ${formatCount(entries.length, "file")}…`);
      const outcome = await sendEntry(entry).catch(({ message }) => ({
        status: "failed",
        message,
      }));
      results.push({ ...entry, message: "", ...outcome });
      saveEntry(results.at(-1));
    }
    const failedCount = results.filter(({ status }) => status === "failed").length;
    if (failedCount) showToast(`${formatCount(failedCount, "file")} failed. See Uploads.`, "error");
    else showToast(`Finished uploading ${formatCount(entries.length, "file")}.`);
    return results;
  });

async function sendEntry({ key, name, supersedes }) {
  const file = fileByEntryKey.get(key);
  if (!file) throw new Error("The browser cannot read it.");
  const maxMegabytes = (await getCachedOverview()).max_file_megabytes;
  if (file.size > maxMegabytes * 2 ** 20)
    throw new Error(`A file may have ${formatNumber(maxMegabytes)} MB at most.`);
  const { upload_id: uploadId, is_new: isNew } = await uploadFile(file, name, supersedes);
  fileByEntryKey.delete(key);
  if (!uploadId) return { status: "skipped", message: "It is a system file." };
  return { status: isNew ? "arrived" : "already-there", uploadId };
}
