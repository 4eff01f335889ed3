// A progress message for a task that runs in this tab, and a warning if the tab is closed first.

import { h } from "./dom.js";

// `task` receives a function that sets the message.
export async function runWithProgress(task) {
  const toast = h("div.toast");
  const warnOnUnload = (event) => event.preventDefault();
  addEventListener("beforeunload", warnOnUnload);
  try {
    return await task((message) => {
      toast.textContent = message;
      if (!toast.isConnected) document.getElementById("toasts").append(toast);
    });
  } finally {
    toast.remove();
    removeEventListener("beforeunload", warnOnUnload);
  }
}
