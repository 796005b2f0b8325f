// Runs a contraction tree from `viz/exported.py`: forward for Z, then in reverse for every posterior (Darwiche, 2003).

/**
 * The nodes are the factors, then an indicator for each of the model's variables, then the steps. The last is Z.
 * @typedef {object} Program
 * @property {number[]} states How many states each of the model's variables has.
 * @property {number[]} cards The size of each axis. Simplifying may have dropped states and merged variables.
 * @property {number[][]} scopes The axes of each node's table, with the last fastest.
 * @property {({weights: number[]} | {logs: (number | null)[]})[]} tables A null is the logarithm of 0.
 * @property {number[]} factors Which of the tables each factor has.
 * @property {number[][]} indicators The state that each entry of each indicator stands for.
 * @property {number[][]} steps The two nodes that each step multiplies.
 * @property {number} logLoose What axes that are in no table add to log Z.
 */
/** @typedef {readonly (ArrayLike<number> | null)[]} Weights For each variable, null or a weight for each state. */
/** @typedef {(weights: Weights) => {logZ: number, marginals: number[][]}} Run */
/** @typedef {{scope: number[], at: number, end: number}} Table A stretch of the memory. */

// Every number is mantissa × BASE ** exponent, with an exponent of its own, so none underflows or overflows.
const BASE = 2 ** 256;
const ROOT = 2 ** 128;
const LOG_BASE = Math.log(BASE);

class Memory {
  /** @param {number} size */
  constructor(size) {
    this.mantissas = new Float64Array(size);
    this.exponents = new Float64Array(size);
  }

  /** Keeps the mantissa within a factor of ROOT of 1.
   * @type {(i: number, mantissa: number, exponent: number) => void} */
  set(i, mantissa, exponent) {
    for (; mantissa > ROOT; exponent++) mantissa /= BASE;
    for (; mantissa < 1 / ROOT && mantissa > 0; exponent--) mantissa *= BASE;
    this.mantissas[i] = mantissa;
    this.exponents[i] = mantissa > 0 ? exponent : -Infinity;
  }

  /** @type {(i: number, log: number | null) => void} */
  setLog(i, log) {
    if (log === null) this.set(i, 0, 0);
    else this.set(i, Math.exp(log % LOG_BASE), Math.round((log - (log % LOG_BASE)) / LOG_BASE));
  }

  /** Sets `out` to the sum of a step's products. Each loop lists triples of places: in `out`, and in the two others.
   * @type {(out: Table, outer: number[], inner: number[]) => void} */
  contract(out, outer, inner) {
    const { mantissas, exponents } = this;
    for (let o = out.at; o < out.end; o++) this.set(o, 0, 0);
    for (let i = 0; i < outer.length; i += 3) {
      for (let j = 0; j < inner.length; j += 3) {
        const o = outer[i] + inner[j];
        const a = outer[i + 1] + inner[j + 1];
        const b = outer[i + 2] + inner[j + 2];
        const product = mantissas[a] * mantissas[b];
        if (product === 0) continue;
        const exponent = exponents[a] + exponents[b];
        if (exponent === exponents[o]) mantissas[o] += product;
        else if (exponent < exponents[o]) mantissas[o] += lowered(product, exponents[o] - exponent);
        else {
          mantissas[o] = product + lowered(mantissas[o], exponent - exponents[o]);
          exponents[o] = exponent;
        }
      }
    }
    for (let o = out.at; o < out.end; o++) this.set(o, mantissas[o], exponents[o]);
  }

  /** The entries of a table over their sum. @param {Table} table */
  shares({ at, end }) {
    const top = this.exponents.subarray(at, end).reduce((a, b) => Math.max(a, b));
    const mantissas = [...this.mantissas.subarray(at, end)];
    const total = mantissas.reduce((sum, mantissa, i) => sum + lowered(mantissa, top - this.exponents[at + i]), 0);
    return mantissas.map((mantissa, i) => lowered(mantissa / total, top - this.exponents[at + i]));
  }
}

/** The number over BASE ** times. @type {(number: number, times: number) => number} */
function lowered(number, times) {
  for (; times > 0 && number > 0; times--) number /= BASE;
  return number;
}

/** The loops that visit every term of a step. Two short lists take the place of one as long as their product.
 * @type {(cards: number[], tables: Table[]) => [number[], number[]]} */
function loops(cards, tables) {
  const lists = /** @type {[number[], number[]]} */ ([tables.map(({ at }) => at), [0, 0, 0]]);
  for (const axis of [...new Set(tables.flatMap(({ scope }) => scope))].reverse()) {
    const strides = tables.map(({ scope }) =>
      scope.includes(axis) ? size(cards, scope.slice(scope.indexOf(axis) + 1)) : 0,
    );
    const list = lists[lists[1].length < 3 * 256 ? 1 : 0];
    const length = list.length;
    for (let i = length; i < length * cards[axis]; i++) list.push(list[i - length] + strides[i % 3]);
  }
  return lists;
}

/** @type {(cards: number[], scope: number[]) => number} */
function size(cards, scope) {
  return scope.reduce((product, axis) => product * cards[axis], 1);
}

/** Readies a program to be run many times. If the findings are impossible, logZ is -Infinity and there is no marginal.
 * @type {(program: Program) => Run} */
export function prepare({ states, cards, scopes, tables, factors, indicators, steps, logLoose }) {
  let used = 0;
  const allocate = (/** @type {number[]} */ scope) => {
    const at = used;
    used += size(cards, scope);
    return { scope, at, end: used };
  };
  const step = (/** @type {Table[]} */ ...three) => /** @type {const} */ ([three[0], ...loops(cards, three)]);

  const values = scopes.map(allocate);
  const [root, firstStep] = [values.length - 1, values.length - steps.length];
  const forward = steps.map(([a, b], i) => step(values[firstStep + i], values[a], values[b]));

  // An adjoint is the derivative of Z by a table. Only the nodes that lead to an indicator need one.
  const leads = values.map((_, node) => node >= factors.length);
  for (const [i, [a, b]] of steps.entries()) leads[firstStep + i] = leads[a] || leads[b];
  const adjoints = scopes.map((scope, node) => allocate(leads[node] ? scope : []));
  /** @type {typeof forward} */
  const reverse = [];
  for (const [i, [a, b]] of [...steps.entries()].reverse()) {
    if (leads[a]) reverse.push(step(adjoints[a], adjoints[firstStep + i], values[b]));
    if (leads[b]) reverse.push(step(adjoints[b], adjoints[firstStep + i], values[a]));
  }
  const posteriors = indicators.map((_, v) => allocate(scopes[factors.length + v]));
  for (const [v, out] of posteriors.entries())
    reverse.push(step(out, adjoints[factors.length + v], values[factors.length + v]));

  const memory = new Memory(used);
  memory.set(adjoints[root].at, 1, 0);
  for (const [node, which] of factors.entries()) {
    const table = tables[which];
    if ("logs" in table) for (const [i, log] of table.logs.entries()) memory.setLog(values[node].at + i, log);
    else for (const [i, weight] of table.weights.entries()) memory.set(values[node].at + i, weight, 0);
  }

  return (weights) => {
    for (const [v, kept] of indicators.entries()) {
      const own = weights[v];
      if (own && (own.length !== states[v] || Array.from(own).some((weight) => !(weight >= 0 && weight < Infinity)))) {
        throw new RangeError(`variable ${v} needs ${states[v]} finite weights of 0 or more`);
      }
      for (const [i, state] of kept.entries()) memory.set(values[factors.length + v].at + i, own ? own[state] : 1, 0);
    }
    for (const [out, outer, inner] of forward) memory.contract(out, outer, inner);
    const z = values[root].at;
    const logZ = Math.log(memory.mantissas[z]) + memory.exponents[z] * LOG_BASE + logLoose;
    if (logZ === -Infinity) return { logZ, marginals: [] };
    for (const [out, outer, inner] of reverse) memory.contract(out, outer, inner);
    const marginals = states.map((count) => Array(count).fill(0));
    for (const [v, kept] of indicators.entries()) {
      for (const [i, share] of memory.shares(posteriors[v]).entries()) marginals[v][kept[i]] = share;
    }
    return { logZ, marginals };
  };
}

/**
 * The positions of findings that are impossible together, of which none can be left out: QuickXplain (Junker, 2004).
 * There are none if the findings are possible, or if the model is impossible without any.
 * @type {(run: Run, weights: Weights) => number[]}
 */
export function clashing(run, weights) {
  const impossible = (/** @type {number[]} */ some) => {
    const kept = new Set(some);
    return run(weights.map((own, v) => (kept.has(v) ? own : null))).logZ === -Infinity;
  };
  /** Those of the suspects that must join the given findings.
   * @type {(given: number[], suspects: number[]) => number[]} */
  const needed = (given, suspects) => {
    if (impossible(given)) return [];
    if (suspects.length === 1) return suspects;
    const [first, second] = [suspects.slice(0, suspects.length >> 1), suspects.slice(suspects.length >> 1)];
    const ofSecond = needed([...given, ...first], second);
    return [...needed([...given, ...ofSecond], first), ...ofSecond];
  };
  const findings = weights.flatMap((own, v) => (own ? [v] : []));
  return impossible(findings) ? needed([], findings) : [];
}
