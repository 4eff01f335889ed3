// The outcome of each file that was uploaded from this browser, kept in localStorage.
//
// An entry is { key, name, supersedes, at, status, message, uploadId, isChecked }. `status` is
// "pending", "arrived", "already-there", "skipped" or "failed".

const STORAGE_KEY = "uploads";
const MAX_ENTRIES = 5000;
const WRITE_DELAY_MILLISECONDS = 500;
// Entries that this tab has written. They take precedence over the stored ones.
const ownEntryByKey = new Map();
let writeTimer;

addEventListener("pagehide", () => writeTimer && writeEntries());

export function saveEntry(entry) {
  ownEntryByKey.set(entry.key, entry);
  writeTimer ??= setTimeout(writeEntries, WRITE_DELAY_MILLISECONDS);
}

// Returns the entries, newest first.
export function listEntries() {
  const storedEntries = JSON.parse(localStorage.getItem(STORAGE_KEY)) ?? [];
  const entryByKey = new Map(storedEntries.map((entry) => [entry.key, entry]));
  for (const [key, entry] of ownEntryByKey) entryByKey.set(key, entry);
  return [...entryByKey.values()].sort((first, second) => second.at - first.at);
}

export function clearEntries() {
  for (const [key, { status }] of ownEntryByKey)
    if (status !== "pending") ownEntryByKey.delete(key);
  localStorage.removeItem(STORAGE_KEY);
}

function writeEntries() {
  writeTimer = undefined;
  // A pending entry is stored as failed, which is true if this tab closes before the next write.
  const interruption = { status: "failed", message: "The page was closed before it was sent." };
  const entries = listEntries()
    .map((entry) => (entry.status === "pending" ? { ...entry, ...interruption } : entry))
    .sort(compareFailedFirst);
  localStorage.setItem(STORAGE_KEY, JSON.stringify(entries.slice(0, MAX_ENTRIES)));
}

export const compareFailedFirst = (first, second) =>
  (second.status === "failed") - (first.status === "failed");
