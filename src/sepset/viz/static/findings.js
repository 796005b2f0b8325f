// What a click does to a finding, and a finding in words.

/** @import { Finding, Variable } from "sepset/types.js" */

/** Observes a state, or withdraws it if it is the finding already. @param {Finding} old @param {number} state */
export function toggled({ variable, step, forced, states }, state) {
  return { variable, step, forced, states: states?.length === 1 && states[0] === state ? [] : [state] };
}

/** Rules a state out, or back in. @param {Finding} old @param {number} state @param {number} count */
export function ruledOut({ variable, step, states }, state, count) {
  const all = [...Array(count).keys()];
  const left = all.filter((k) => (states?.includes(k) ?? true) !== (k === state));
  return { variable, step, states: left.length === count ? [] : left };
}

/** @param {Finding} finding */
export const isEmpty = ({ states, value, weights }) => !states?.length && (value ?? "") === "" && !weights;

/** @param {Finding} finding @param {Variable} variable */
export function inWords({ states, value, step, forced, weights }, variable) {
  const name = variable.title + (step === undefined || variable.static ? "" : `[${step}]`);
  if (weights) return `${name}: likelihood ${weights.join(" : ")}`;
  const out = variable.state_titles.filter((_, k) => !states?.includes(k));
  if (states && states.length > 1 && out.length < states.length) return `${name} ≠ ${out.join(", ")}`;
  return `${name} ${forced ? "set to" : "="} ${states?.map((k) => variable.state_titles[k]).join(" or ") ?? value}`;
}
