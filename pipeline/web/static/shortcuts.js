// Keyboard shortcuts. Single keys act only outside text controls, and never on auto-repeat.

const TEXT_CONTROLS = "input:not([type=checkbox]), select, textarea";
const KEYS_ALLOWED_IN_CONTROLS = ["Control+enter", "Control+s"];
const REPEATABLE_KEYS = ["arrowdown", "arrowup"];
// Keys pressed within this interval of each other count as continuous typing.
const TYPING_PAUSE_MILLISECONDS = 1500;

// The time of the last key meant for a text control. If that control is removed (after a save or
// on the next document), the rest of the text reaches the page and must not trigger shortcuts.
let lastTypedAt = -Infinity;
let lastTypedControl;

addEventListener("keydown", trackTyping, { capture: true });
addEventListener("pointerdown", () => (lastTypedAt = -Infinity), { capture: true });

function trackTyping(event) {
  if (event.key === "Escape") {
    lastTypedAt = -Infinity;
    if (event.target.closest("main") && event.target.matches(TEXT_CONTROLS)) event.target.blur();
  } else if (event.target.matches(TEXT_CONTROLS)) {
    // Submitting a form or a decision ends the text. Saving with Ctrl+S does not.
    lastTypedAt = event.key === "Enter" ? -Infinity : event.timeStamp;
    lastTypedControl = event.target;
  } else if (isStrayText(event)) {
    lastTypedAt = event.timeStamp;
  }
}

const isStrayText = (event) =>
  event.key?.length === 1 &&
  !(event.ctrlKey || event.metaKey) &&
  event.timeStamp - lastTypedAt < TYPING_PAUSE_MILLISECONDS &&
  !lastTypedControl.checkVisibility();

// `actionByKey` has lowercase key names, such as "a", "enter" and "Control+s".
export function bindShortcuts(target, actionByKey, signal) {
  function handleKey(event) {
    const key = getKeyName(event);
    const dialog = document.querySelector("dialog[open]");
    if (!actionByKey[key] || event.defaultPrevented || (dialog && dialog !== target)) return;
    const isText = event.target.matches(TEXT_CONTROLS) || isStrayText(event);
    if (isText && !KEYS_ALLOWED_IN_CONTROLS.includes(key)) return;
    if (key === "enter" && event.target.matches("a, button, summary")) return;
    event.preventDefault();
    if (!event.repeat || REPEATABLE_KEYS.includes(key)) actionByKey[key]();
  }
  target.addEventListener("keydown", handleKey, { signal });
}

function getKeyName(event) {
  if (event.altKey || event.isComposing || !event.key) return "";
  // On a non-Latin layout, use the Latin letter or digit of the physical key.
  const name = /^[ -~]+$/.test(event.key) ? event.key : event.code.replace(/^(Key|Digit)/, "");
  return (event.ctrlKey || event.metaKey ? "Control+" : "") + name.toLowerCase();
}
