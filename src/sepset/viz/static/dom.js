// Making elements. Text only ever goes in as text, so no name in a model can become markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/**
 * A function is a listener, as in `onclick`. An attribute that is false or undefined is left out.
 * @template {Element} T
 * @param {T} element @param {Attributes} attributes @param {Child[]} children
 */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : `${value}`);
  }
  for (const child of children) if (child) element.append(child);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag @param {Attributes} attributes @param {Child[]} children
 */
export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

/**
 * @template {keyof SVGElementTagNameMap} K
 * @param {K} tag @param {Attributes} attributes @param {Child[]} children
 */
export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} text @param {(event: MouseEvent) => unknown} onclick @param {Attributes} attributes */
export const button = (text, onclick, attributes = {}) =>
  html("button", { type: "button", onclick, "data-key": attributes["aria-label"] ?? text, ...attributes }, text);

/** @param {string} sign @param {string} label @param {() => unknown} onclick */
export const icon = (sign, label, onclick) =>
  button(sign, onclick, { class: "icon", "aria-label": label, title: label });

/** @param {Child[]} children */
export const line = (...children) => html("div", { class: "line" }, ...children);

/** @param {Child[]} children */
export const hint = (...children) => html("p", { class: "hint" }, ...children);

/** @param {string} text */
export const heading = (text) => html("h3", {}, text);

/** @param {string} text */
export const figure = (text) => html("span", { class: "number" }, text);

/** @param {Child[][]} rows */
export const list = (rows) => html("ul", { class: "list" }, ...rows.map((row) => html("li", {}, ...row)));

/** A bar between two shares of its width. @param {number} to */
export function meter(to, from = 0) {
  const bar = html("i");
  bar.style.left = `${100 * Math.min(from, to)}%`;
  bar.style.width = `${100 * Math.abs(to - from)}%`;
  return html("span", { class: to < from ? "meter against" : "meter" }, bar);
}

/** @param {string} label @param {string[]} options @param {number} chosen @param {(chosen: number) => unknown} act */
export function choice(label, options, chosen, act) {
  const listed = options.map((text, i) => html("option", { selected: i === chosen }, text));
  const onchange = () => act(select.selectedIndex);
  /** @type {HTMLSelectElement} */
  const select = html("select", { "aria-label": label, "data-key": label, onchange }, ...listed);
  return select;
}

/** @param {string} label @param {boolean} checked @param {(checked: boolean) => unknown} act @param {Child[]} more */
export function checkbox(label, checked, act, ...more) {
  const onchange = () => act(box.checked);
  /** @type {HTMLInputElement} */
  const box = html("input", { type: "checkbox", checked, "data-key": label, onchange });
  return html("label", {}, box, ` ${label} `, ...more);
}

/**
 * A box of text that acts on Enter, or on being left with a change.
 * @param {string} label @param {string} value @param {(text: string) => unknown} act @param {Attributes} attributes
 */
export function field(label, value, act, attributes = {}) {
  const input = html("input", { value, "aria-label": label, "data-key": label, autocomplete: "off", ...attributes });
  const commit = () => {
    if (input.value === input.defaultValue || isRefilling) return;
    input.defaultValue = input.value;
    act(input.value.trim());
  };
  input.addEventListener("blur", commit);
  input.addEventListener("keydown", (event) => event.key === "Enter" && commit());
  return input;
}

/** True while elements are being replaced, which blurs them though the user has not left. */
export let isRefilling = false;

/**
 * Replaces an element's children. The one with the same `data-key` takes over the focus, and any typing under way.
 * @param {HTMLElement} element @param {Child[]} children
 */
export function refill(element, children) {
  const old = document.activeElement;
  const key = old instanceof HTMLElement && element.contains(old) ? old.dataset.key : undefined;
  const scrolled = [...element.querySelectorAll(".scroll")].map((each) => each.scrollLeft);
  isRefilling = true;
  element.replaceChildren();
  filled(element, {}, children);
  isRefilling = false;
  for (const [i, each] of element.querySelectorAll(".scroll").entries()) each.scrollLeft = scrolled[i] ?? 0;
  if (key === undefined) return;
  const heir = element.querySelector(`[data-key="${CSS.escape(key)}"]:enabled`) ?? element;
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
  if (old instanceof HTMLTextAreaElement && heir instanceof HTMLTextAreaElement) heir.value = old.value;
  if (old instanceof HTMLInputElement && heir instanceof HTMLInputElement && old.type === "text") {
    if (old.value !== old.defaultValue) heir.value = old.value;
    heir.setSelectionRange(old.selectionStart, old.selectionEnd);
  }
}

/** Whether a key belongs to the control that has the focus. @param {Event} event */
export const isTyping = (event) =>
  event.target instanceof Element && event.target.closest("input, textarea, select, dialog") !== null;
