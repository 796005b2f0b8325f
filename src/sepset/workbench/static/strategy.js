// The panel of an influence diagram: each decision's policy, and how things may end.

/** @import { Bench } from "sepset/bench.js" */
/** @import { Child } from "sepset/dom.js" */
/** @import { Label } from "sepset/types.js" */
import { remarksOf } from "sepset/bench.js";
import { choice, figure, heading, hint, html, line, list, meter } from "sepset/dom.js";
import { percent, rounded } from "sepset/figures.js";
import { Job, reason } from "sepset/notices.js";

/** @typedef {{situation: Record<string, Label>, choice: Label, utilities: Record<string, number>}} Rule */
/**
 * @typedef {object} Strategy
 * @property {number} expected_utility
 * @property {boolean} optimal
 * @property {Record<string, Rule[]>} policies
 * @property {{utility: number, probability: number}[]} [risk_profile]
 * @property {string[]} [remarks]
 */

const MOST_ROWS = 100;

/** @param {unknown[]} rows @param {string} what */
const cutShort = (rows, what) =>
  rows.length > MOST_ROWS && hint(`The first ${MOST_ROWS} of ${rows.length} ${what}; sepset decide lists them all.`);

export class StrategyPanel {
  name = "Strategy";
  /** Or why there is none. @type {Strategy | string} */
  #strategy = "";
  #worth = { chosen: 0, text: "" };
  #solving = new Job();
  #valuing = new Job();

  /** @param {Bench} bench */
  constructor(bench) {
    this.bench = bench;
  }

  /** @param {string} event */
  update(event) {
    if (event === "select") return;
    const show = (/** @type {Strategy | string} */ found) => {
      this.#strategy = found;
      this.bench.tabs.render();
    };
    this.#strategy = "";
    this.#value(0);
    this.#solving.run(
      (signal) => this.#decide([], signal),
      show,
      (error) => show(reason(error)),
    );
  }

  /** @param {Label[]} worth @param {AbortSignal} signal */
  #decide(worth, signal) {
    return this.bench.ask("decide", { evidence: this.bench.given().evidence, worth }, signal);
  }

  get #chances() {
    return this.bench.state.variables.filter(({ kind }) => kind !== "decision" && kind !== "utility");
  }

  /** @param {number} chosen */
  #value(chosen) {
    const own = this.#chances[chosen - 1];
    const show = (/** @type {string} */ text) => {
      this.#worth = { chosen, text };
      this.bench.tabs.render();
    };
    /** @param {AbortSignal} signal */
    const work = async (signal) => {
      const value = own && (await this.#decide([own.name], signal)).value_of_information[`${own.name}`];
      return own ? `Knowing it before the first decision is worth ${rounded(value, 6)}.` : "";
    };
    this.#valuing.run(work, show, (error) => show(reason(error)));
  }

  /** @param {string} name @param {Rule[]} rules @returns {Child[]} */
  #policy(name, rules) {
    const variable = (/** @type {string} */ key) => this.bench.state.variables[this.bench.positionOf(key)];
    const [own, known] = [variable(name), Object.keys(rules[0].situation)];
    const options = [...own.states.entries()].filter(([, label]) => Object.hasOwn(rules[0].utilities, `${label}`));
    const heads = [...known.map((key) => variable(key).title), ...options.map(([k]) => own.state_titles[k])];
    const rows = rules.slice(0, MOST_ROWS).map(({ situation, choice, utilities }) => {
      const keys = known.map((key) =>
        html("th", { scope: "row" }, variable(key).state_titles[variable(key).states.indexOf(situation[key])]),
      );
      const cells = options.map(([, label]) =>
        html(
          "td",
          { class: label === choice ? "number best" : "number" },
          label === choice && "✓ ",
          rounded(utilities[`${label}`]),
        ),
      );
      return html("tr", {}, ...keys, ...cells);
    });
    const head = html(
      "thead",
      {},
      html(
        "tr",
        {},
        ...heads.map((text, i) => html("th", { scope: "col", class: i >= known.length && "number" }, text)),
      ),
    );
    const table = html("table", { class: "sheet" }, head, html("tbody", {}, ...rows));
    return [heading(`Policy: ${own.title}`), html("div", { class: "scroll" }, table), cutShort(rules, "situations")];
  }

  render() {
    const found = this.#strategy;
    if (typeof found === "string") return [hint(found)];
    const { risk_profile: profile = [] } = found;
    const risks = profile
      .slice(0, MOST_ROWS)
      .map(({ utility, probability }) => [
        html("span", {}, rounded(utility, 6)),
        meter(probability),
        figure(percent(probability)),
      ]);
    const titles = ["Pick a variable…", ...this.#chances.map(({ title }) => title)];
    return [
      html("p", {}, html("span", { class: "big" }, rounded(found.expected_utility, 6)), " expected utility"),
      hint(
        found.optimal
          ? "A policy shows each option's utility, and ticks the best."
          : "This strategy is not proven the best.",
      ),
      ...Object.entries(found.policies).flatMap(([name, rules]) => this.#policy(name, rules)),
      ...remarksOf(found).map((text) => hint(text)),
      ...(risks.length ? [heading("How it may end"), list(risks), cutShort(profile, "totals")] : []),
      heading("Value of information"),
      line(choice("Variable to value", titles, this.#worth.chosen, (chosen) => this.#value(chosen))),
      hint(this.#worth.text),
    ];
  }
}
