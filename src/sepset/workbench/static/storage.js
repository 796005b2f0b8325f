// What only the page knows, such as findings and half-typed rows, kept across a reload. The server keeps the model.

/** @import { Finding, Outline } from "sepset/types.js" */

/** @param {string} key @param {unknown} value */
export function remember(key, value) {
  try {
    localStorage.setItem(key, JSON.stringify(value));
  } catch {
    // A browser may refuse to store anything, and the page still works.
  }
}

/** @param {string} key */
export function recall(key) {
  try {
    return JSON.parse(localStorage.getItem(key) ?? "null");
  } catch {
    return null;
  }
}

/**
 * Where an item of one list is in another: by its label, or if it was renamed, by its place. Otherwise -1.
 * @param {number} i @param {unknown[]} old @param {unknown[]} now
 */
function placeOf(i, old, now) {
  if (i < 0 || now[i] === old[i]) return i;
  const found = now.indexOf(old[i]);
  const isRenamed = old.length === now.length && old.every((label, j) => j === i || label === now[j]);
  return found < 0 && isRenamed ? i : found;
}

/** What an edit has made of the old model's variables and findings. @param {Outline} old @param {Outline} now */
export function translation(old, now) {
  const [oldNames, names] = [old, now].map((model) => model.variables.map((own) => own.name));
  const variable = (/** @type {number} */ v) => placeOf(v, oldNames, names);
  /** @param {Finding} own @returns {Finding[]} */
  const finding = (own) => {
    const v = variable(own.variable);
    if (v < 0 || old.kind !== now.kind) return [];
    const states = own.states?.map((k) => placeOf(k, old.variables[own.variable].states, now.variables[v].states));
    return states?.includes(-1) ? [] : [{ ...own, variable: v, states }];
  };
  return { variable, finding };
}
