// Dialogs, and files going to and from the user.

/** @import { Child } from "sepset/dom.js" */
import { html, icon, line } from "sepset/dom.js";
import { notify, sentence } from "sepset/notices.js";

/** Shows one in place of any other. @param {string} title @param {Child[]} children */
export function dialog(title, ...children) {
  closeDialog();
  const top = line(html("h2", {}, title), icon("✕", "Close", closeDialog));
  /** @type {HTMLDialogElement} */
  const element = html("dialog", { "aria-label": title, onclose: () => element.remove() }, top, ...children);
  document.body.append(element);
  element.showModal();
  /** @type {HTMLElement | null} */ (element.querySelector(".cards button, .main"))?.focus();
  return element;
}

export function closeDialog() {
  for (const each of document.querySelectorAll("dialog")) {
    each.close();
    each.remove();
  }
}

/** @param {(file: File) => unknown} act */
export function chooseFile(act) {
  /** @type {HTMLInputElement} */
  const input = html("input", { type: "file", onchange: () => input.files?.length && act(input.files[0]) });
  input.click();
}

/** @param {{name: string, text: string, remarks?: string[]}} file */
export function download({ name, text, remarks = [] }) {
  notify([`Downloaded ${name}.`, ...remarks.map(sentence)].join("\n"), { brief: !remarks.length });
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
