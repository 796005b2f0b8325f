// The shapes that the modules share. A variable or a state is known by its position in the model.

/** @typedef {string | number | boolean} Label */
/** @typedef {{x: number, y: number}} Point */

/**
 * @typedef {object} Variable
 * @property {Label} name
 * @property {string} title
 * @property {"table" | "deterministic" | "noisy" | "gaussian" | "decision" | "utility"} kind
 * @property {Label[]} states
 * @property {string[]} state_titles
 * @property {boolean} numeric Whether a number can be its finding.
 * @property {boolean} static
 * @property {{title?: string, text?: string, unit?: string, role?: string, cost?: number}} notes
 */

/** @typedef {{kind: "network" | "factor graph" | "diagram" | "dynamic network" | null, variables: Variable[]}} Outline */

/**
 * @typedef {object} Finding It has one of `states`, `value` and `weights`.
 * @property {number} variable
 * @property {number} [step] In a dynamic network. An intervention has none, since it holds at every step.
 * @property {number[]} [states] One of these holds.
 * @property {number | string} [value] A number, or its text as typed.
 * @property {number[]} [weights] A likelihood.
 * @property {boolean} [forced] Whether it is an intervention.
 */

/**
 * @typedef {object} Belief
 * @property {ArrayLike<number>} [probabilities]
 * @property {(number | null)[]} [utilities] Of a decision's options.
 * @property {number} [utility]
 * @property {string} [caption] A Gaussian's mean and sd.
 * @property {number[]} [heights] Its density.
 * @property {string[]} [ends]
 */

/**
 * @typedef {object} Answer
 * @property {(variable: number, step: number) => Belief | undefined} at
 * @property {string[]} summary
 * @property {number[][][]} [series] For each variable of a dynamic network: each state's, or its mean's and sd's.
 */

/** @typedef {{folded?: number[], scale?: number | null, around?: number, foldedInWhole?: number[]}} View */
/** @typedef {{svg: string, nodes: number[][], edges: number[][], folded: number[], scale: number | null}} Drawing */

/**
 * @typedef {object} Engine What answers a page: a server, or the page's own program.
 * @property {(findings: Finding[], signal: AbortSignal) => Promise<Answer>} answer
 * @property {(view: View) => Promise<Drawing>} draw
 * @property {boolean} isServer
 */

export {};
