// The overview (counts and health) that several pages show, and its display in the top bar.

import { getJson } from "./api.js";
import { WAITING_STATES, formatNumber } from "./format.js";

const REFRESH_SECONDS = 5;
const TIMEOUT_SECONDS = 20;
let cachedOverview;
let requestedAt = 0;

// Also shows or hides the connection error, so that stale data never looks current.
export async function refreshOverview() {
  requestedAt = Date.now();
  const signal = AbortSignal.timeout(TIMEOUT_SECONDS * 1000);
  try {
    cachedOverview = await getJson("overview", {}, { signal });
  } catch (error) {
    setConnectionError(`${error.message} What is shown may be out of date. Retrying…`);
    throw error;
  }
  setConnectionError("");
  const { counts, notices, problems, user } = cachedOverview;
  const waitingGroups = counts.filter((group) => WAITING_STATES.includes(group.state));
  setBadgeCount("waiting-count", sumCounts(waitingGroups));
  setBadgeCount("problem-count", notices + problems.length);
  document.getElementById("user").textContent = user;
  return cachedOverview;
}

export const getCachedOverview = async () => cachedOverview ?? refreshOverview();

// Refreshes the overview on pages that do not poll it themselves.
export function startOverviewRefresh() {
  getCachedOverview().catch(() => {});
  const isStale = () => Date.now() - requestedAt > REFRESH_SECONDS * 1000;
  startPolling(async () => isStale() && refreshOverview(), 1);
}

export const sumCounts = (groups) => groups.reduce((sum, group) => sum + group.count, 0);

function setBadgeCount(elementId, count) {
  const badge = document.getElementById(elementId);
  Object.assign(badge, { textContent: formatNumber(count), hidden: !count });
}

function setConnectionError(message) {
  const banner = document.getElementById("connection-error");
  if (banner.textContent !== message) banner.textContent = message;
  banner.hidden = !message;
  document.body.classList.toggle("disconnected", Boolean(message));
}

// Calls `task` every `intervalSeconds` until `signal` aborts. A failed call is ignored.
export function startPolling(task, intervalSeconds, signal) {
  setTimeout(async () => {
    if (signal?.aborted) return;
    if (!document.hidden) await task().catch(() => {});
    startPolling(task, intervalSeconds, signal);
  }, intervalSeconds * 1000);
}
