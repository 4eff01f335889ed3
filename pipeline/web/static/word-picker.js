// Fills the focused input of the values form with the words that are clicked or dragged over.

import { getJson } from "./api.js";
import { h } from "./dom.js";

const INPUT_SELECTOR = ".values input[data-name]:not([readonly])";
// The words picked since an input received the focus, and the text that they produced.
let selection = { words: [] };

// Loads the words of each page of `doc` when its image in `viewerElement` is first shown.
export function enableWordPicking(viewerElement, doc) {
  viewerElement.querySelectorAll(".page-image").forEach((container, index) => {
    const loadWords = () =>
      addPickableWords(container, doc, doc.pictures[index].page).catch(() => {});
    container.querySelector("img")?.addEventListener("load", loadWords, { once: true });
  });
  if (doc.pictures.length)
    viewerElement.append(h("span.badge.info.pick-hint", "Click words to fill the field"));
}

async function addPickableWords(container, doc, page) {
  const { words } = await getJson(`documents/${doc.id}/pages/${page}/words`);
  const elements = words.map(({ text, box: [left, top, right, bottom] }) => {
    const element = h("span.word", { title: text });
    const insets = [top, 1 - right, 1 - bottom, left];
    element.style.inset = insets.map((inset) => `${100 * inset}%`).join(" ");
    return element;
  });
  container.append(h("div.words", { onmousedown: (event) => startDrag(event, elements) }, elements));
}

function startDrag(start, elements) {
  const input = document.activeElement;
  if (start.button !== 0 || !input.matches(INPUT_SELECTOR)) return;
  // The input keeps the focus.
  start.preventDefault();
  function finishDrag(end) {
    const getRange = (axis) => [Math.min(start[axis], end[axis]), Math.max(start[axis], end[axis])];
    const [[left, right], [top, bottom]] = [getRange("clientX"), getRange("clientY")];
    const touchedWords = elements.filter((element) => {
      const box = element.getBoundingClientRect();
      return box.left <= right && box.right >= left && box.top <= bottom && box.bottom >= top;
    });
    // The boxes of adjacent lines can overlap, and a click means only the word on top.
    const isClick = end.target === start.target && elements.includes(start.target);
    pickWords(input, isClick ? [start.target] : touchedWords);
  }
  addEventListener("mouseup", finishDrag, { once: true });
}

// The first pick replaces the value, later ones extend it, and picking a word again removes it.
function pickWords(input, words) {
  if (!words.length) return;
  if (selection.input !== input) {
    clearSelection();
    selection = { input, words: [], prefix: "" };
    input.addEventListener("blur", clearSelection, { once: true });
  } else if (input.value !== selection.text) {
    // Text that was typed after the last pick is kept.
    clearSelection();
    selection = { input, words: [], prefix: input.value };
  }
  const newWords = words.filter((word) => !selection.words.includes(word));
  selection.words = newWords.length
    ? [...selection.words, ...newWords]
    : selection.words.filter((word) => !words.includes(word));
  for (const word of words) word.classList.toggle("picked", selection.words.includes(word));
  const texts = [selection.prefix.trim(), ...selection.words.map((word) => word.title)];
  input.value = selection.text = texts.join(" ").trim();
  input.dispatchEvent(new Event("input", { bubbles: true }));
}

function clearSelection() {
  for (const word of selection.words) word.classList.remove("picked");
  selection = { words: [] };
}
