// The panel that says why a state is as likely as it is, what to test next, and what the answer hangs on.

/** @import { Bench } from "sepset/bench.js" */
/** @import { Child } from "sepset/dom.js" */
/** @import { Label } from "sepset/types.js" */
import { remarksOf } from "sepset/bench.js";
import { dialog } from "sepset/dialogs.js";
import { button, choice, figure, heading, hint, html, line, list, meter } from "sepset/dom.js";
import { linkTo } from "sepset/explore.js";
import { percent, rounded } from "sepset/figures.js";
import { inWords, isEmpty } from "sepset/findings.js";
import { Job, reason } from "sepset/notices.js";

/**
 * @typedef {object} Explanation
 * @property {number} prior
 * @property {number} posterior
 * @property {number} conflict
 * @property {Label | null} worst
 * @property {{finding: Label, share: number | null, error: number, without: number, certain: boolean}[]} findings
 * @property {{variable: Label, bits: number, cost: number}[]} [next_tests]
 * @property {{variable: Label, text: string, probability: number, derivative: number}[]} [sensitivity]
 * @property {string[]} [remarks]
 */

const ALGORITHMS = ["elimination", "hugin", "shafer-shenoy", "sum-product", "max-product", "enumeration"];
const MOST_LISTED = 150;

export class UnderstandPanel {
  name = "Understand";
  /** The target's name and its state's position. @type {{name?: Label, state: number}} */
  #target = { state: 0 };
  /** Or why there is none. @type {Explanation | string | undefined} */
  #explanation;
  /** @type {{assignment: Record<string, Label>, optimal: boolean} | undefined} */
  #best;
  #algorithm = 0;
  #explaining = new Job();
  #maximising = new Job();
  #tracing = new Job();

  /** @param {Bench} bench */
  constructor(bench) {
    this.bench = bench;
    bench.explorer.addEventListener("findings", () => {
      this.#maximising.cancel();
      this.#markBest(undefined);
    });
    bench.tabs.addEventListener("open", () => this.#markBest(undefined));
    bench.explorer.addEventListener("draw", () => this.#markBest(this.#best));
  }

  get #variable() {
    return this.#target.name === undefined ? -1 : this.bench.positionOf(this.#target.name);
  }

  /** A click on a name makes it the target, unless that was one of this panel's own links. @param {string} event */
  update(event) {
    const { selected, model } = this.bench.explorer;
    const isOwn = event === "select" && document.activeElement?.matches("#panel .link");
    if (
      event !== "answer" &&
      !isOwn &&
      selected !== undefined &&
      selected !== this.#variable &&
      model.variables[selected].states.length
    ) {
      this.#target = { name: this.bench.nameOf(selected), state: 0 };
    } else if (event === "select") return;
    this.#explain();
  }

  #explain() {
    const { bench } = this;
    const own = bench.state.variables[this.#variable];
    const show = (/** @type {Explanation | string | undefined} */ found) => {
      this.#explanation = found;
      bench.tabs.render();
    };
    this.#explanation = undefined;
    const excuse =
      !own || !bench.explorer.answer
        ? ""
        : isEmpty(bench.explorer.findingOn(this.#variable))
          ? null
          : "It has a finding itself. Withdraw that, or pick another.";
    const fields = { ...bench.given(), target: own?.name, state: own?.states[this.#target.state] ?? own?.states[0] };
    this.#explaining.run(
      async (signal) => excuse ?? bench.ask("explain", fields, signal),
      show,
      (error) => show(reason(error)),
    );
  }

  /** @param {Label} name @param {string} [text] */
  #link(name, text) {
    return linkTo(this.bench.explorer, this.bench.positionOf(name), text);
  }

  /** @param {Label} name */
  #finding(name) {
    const [{ explorer }, v] = [this.bench, this.bench.positionOf(name)];
    return inWords(explorer.findingOn(v), explorer.model.variables[v]);
  }

  /** @param {Explanation} found @returns {Child[]} */
  #why({ findings, conflict, worst }) {
    const most = Math.max(1e-9, ...findings.map(({ share }) => Math.abs(share ?? 0)));
    const rows = findings.map(({ finding, share, error, without, certain }) => {
      const size = certain
        ? "decisive"
        : `${(share ?? 0) > 5e-3 ? "+" : ""}${(share ?? 0).toFixed(2)}${error ? ` ± ${error.toFixed(2)}` : ""}`;
      const link = this.#link(finding, this.#finding(finding));
      link.title = `Without it: ${percent(without)}`;
      return [link, share !== null && meter(0.5 + share / most / 2, 0.5), figure(size.replace(/^-(?=0\.00)/, ""))];
    });
    if (!rows.length) return [heading("Why"), hint("There are no findings yet.")];
    const verdict =
      conflict > 1e-9 && worst !== null
        ? `The findings are at odds, and ${this.#finding(worst)} fits worst.`
        : "The findings fit together.";
    return [
      heading("Why"),
      list(rows),
      hint("Each one's share of the change in log odds: + for, − against. ", rows.length > 1 && verdict),
    ];
  }

  /** @param {Explanation} found @returns {Child[]} */
  #advice({ next_tests = [], sensitivity = [] }) {
    const most = Math.max(...next_tests.map(({ bits }) => bits));
    const tests = next_tests.map(({ variable, bits, cost }) => [
      this.#link(variable),
      cost !== 1 && html("small", {}, `costs ${rounded(cost)}`),
      meter(bits / most),
      figure(`${bits.toFixed(3)} bits`),
    ]);
    const entries = sensitivity.map(({ variable, text, probability, derivative }) => [
      this.#link(variable, `${text}\u00a0=\u00a0${rounded(probability, 3)}`),
      figure(`${derivative > 0 ? "+" : ""}${rounded(derivative, 3)}`),
    ]);
    return [
      ...(tests.length ? [heading("Test next"), list(tests)] : []),
      ...(entries.length
        ? [
            heading("Sensitivity"),
            html("div", { class: "entries" }, list(entries)),
            hint("How fast the answer moves with each number."),
          ]
        : []),
    ];
  }

  /** @param {{assignment: Record<string, Label>, optimal: boolean} | undefined} best */
  #markBest(best) {
    if (!best && !this.#best) return;
    this.#best = best;
    for (const { variable, rows } of this.bench.explorer.graph?.nodes ?? []) {
      const { name, states } = this.bench.state.variables[variable];
      for (const [k, row] of rows.entries())
        row.element.classList.toggle("best", best?.assignment[`${name}`] === states[k]);
    }
  }

  /** @returns {Child[]} */
  #mostProbable() {
    const [{ bench }, best] = [this, this.#best];
    const find = () =>
      this.#maximising.run(
        (signal) => bench.ask("query", { ...bench.given(), most_probable: true }, signal),
        (found) => {
          this.#markBest(found);
          bench.tabs.render();
        },
      );
    if (!best) return [line(button("Find it", find))];
    const rows = [...bench.state.variables.entries()]
      .slice(0, MOST_LISTED)
      .map(([v, { name, states, state_titles }]) => {
        const label = best.assignment[`${name}`];
        return [linkTo(bench.explorer, v), figure(state_titles[states.indexOf(label)] ?? rounded(Number(label)))];
      });
    const more = rows.length < bench.state.variables.length ? ` These are the first ${rows.length}.` : "";
    return [
      hint(`Its states are outlined in the graph.${more}${best.optimal ? "" : " It is not proven the best."}`),
      list(rows),
    ];
  }

  #trace() {
    const { bench } = this;
    const fields = {
      ...bench.given(),
      target: this.#variable < 0 ? null : this.#target.name,
      algorithm: ALGORITHMS[this.#algorithm],
    };
    const show = (/** @type {{address: string}} */ { address }) => {
      /** @type {HTMLIFrameElement} */
      const frame = html("iframe", {
        src: address,
        title: "The steps",
        sandbox: "allow-scripts",
        onload: () => frame.focus(),
      });
      dialog("Step by step", frame)
        .querySelector("h2")
        ?.after(html("a", { href: address, download: "steps.html" }, "Download"));
    };
    this.#tracing.run((signal) => bench.ask("trace", fields, signal), show);
  }

  render() {
    const { variables } = this.bench.state;
    const [own, found] = [variables[this.#variable], this.#explanation];
    const discrete = variables.filter(({ states }) => states.length);
    const aim = (/** @type {Label | undefined} */ name, /** @type {number} */ state) => {
      this.#target = { name, state };
      this.#explain();
      this.bench.tabs.render();
    };
    const titles = ["Pick a target…", ...discrete.map(({ title }) => title)];
    const setAlgorithm = (/** @type {number} */ chosen) => {
      this.#algorithm = chosen;
    };
    return [
      line(
        choice("Target", titles, discrete.indexOf(own) + 1, (chosen) => aim(discrete[chosen - 1]?.name, 0)),
        own && choice("State", own.state_titles, this.#target.state, (chosen) => aim(own.name, chosen)),
      ),
      own ? null : hint("Or click a name in the graph, to see why it is as likely as it is, and what to test next."),
      ...(typeof found !== "object"
        ? [found && hint(found)]
        : [
            html(
              "p",
              {},
              html("span", { class: "big" }, percent(found.posterior)),
              ` from ${percent(found.prior)} with no findings`,
            ),
            ...this.#why(found),
            ...this.#advice(found),
            ...remarksOf(found).map((text) => hint(text)),
          ]),
      heading("Most probable explanation"),
      ...this.#mostProbable(),
      heading("Step by step"),
      line(
        choice("Algorithm", ALGORITHMS, this.#algorithm, setAlgorithm),
        button("Show the steps", () => this.#trace()),
      ),
    ];
  }
}
