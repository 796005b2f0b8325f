// The page's link to the server's model: it sends questions and edits, and follows each new version.

/** @import { Answer, Finding, Label, Outline, View } from "sepset/types.js" */
import { Explorer } from "sepset/explorer.js";
import { chance, counted, rounded } from "sepset/figures.js";
import { notify, Refusal, sentence } from "sepset/notices.js";
import { request } from "sepset/server.js";
import { recall, remember, translation } from "sepset/storage.js";
import { Tabs } from "sepset/tabs.js";

/**
 * @typedef {Outline & {name: string, identity: number, revision: number, undo: string | null, redo: string | null,
 *   unsaved: boolean, has_file: boolean, examples: string[], remarks?: string[]}} State
 */

const OPTIONS = "An option's bar shows how often it is taken, and its figure what always taking it would be worth.";

/** @param {{remarks?: string[]}} answer */
export const remarksOf = ({ remarks = [] }) => remarks.map(sentence);

/** Its event is "version". */
export class Bench extends EventTarget {
  explorer = new Explorer({
    isServer: true,
    answer: (findings, signal) => this.#answer(findings, signal),
    draw: (view) => this.#draw(view),
  });
  tabs = new Tabs(this.explorer);
  /** How a dynamic network is followed. */
  time = { steps: 10, smooth: true };
  /** @type {Promise<unknown>} */
  #changes = Promise.resolve();

  /** @param {State} state */
  constructor(state) {
    super();
    this.state = state;
    this.explorer.addEventListener("findings", () => this.#remember());
    // Another tab may have changed the model meanwhile.
    window.addEventListener("focus", () => this.change("model").catch(() => {}));
  }

  start() {
    const { state, explorer } = this;
    const kept = recall("findings");
    if (kept?.identity !== state.identity) return this.#adopt(state, true);
    Object.assign(explorer, { model: kept.model, findings: kept.findings });
    this.time = kept.time;
    this.#adopt(state, true);
  }

  /** @param {number} variable */
  nameOf(variable) {
    return this.state.variables[variable].name;
  }

  /** By its name, or by that name as a key of a JSON object. @param {Label} name */
  positionOf(name) {
    return this.state.variables.findIndex((own) => `${own.name}` === `${name}`);
  }

  /** A question about the present version. @param {string} name @param {object} fields @param {AbortSignal} [signal] */
  async ask(name, fields, signal) {
    try {
      return await request(name, { ...fields, revision: this.state.revision }, signal);
    } catch (error) {
      if (error instanceof Refusal && error.facts.status === 409) await this.change("model");
      throw error;
    }
  }

  /** The findings as the fields of a request. */
  given(findings = this.explorer.findings) {
    const pairs = (/** @type {boolean} */ forced) => this.#pairs(findings.filter((own) => !!own.forced === forced));
    return { evidence: pairs(false), do: pairs(true) };
  }

  /** @param {Finding[]} findings */
  #pairs(findings) {
    return findings.map(({ variable, states, value }) => {
      const labels = states?.map((k) => this.state.variables[variable].states[k]);
      return [this.nameOf(variable), labels?.length === 1 ? labels[0] : (labels ?? value)];
    });
  }

  /** @param {Finding[]} findings @param {AbortSignal} signal @returns {Promise<Answer>} */
  async #answer(findings, signal) {
    try {
      return await (this.explorer.isDynamic ? this.#track(findings, signal) : this.#beliefs(findings, signal));
    } catch (error) {
      const { clashing, step } = error instanceof Refusal ? error.facts : {};
      const clashes = (/** @type {Finding} */ own) =>
        clashing.includes(this.nameOf(own.variable)) && (own.step ?? null) === step;
      if (clashing && error instanceof Refusal) error.facts.findings = findings.filter(clashes);
      throw error;
    }
  }

  /** @param {Finding[]} findings @param {AbortSignal} signal @returns {Promise<Answer>} */
  async #beliefs(findings, signal) {
    const { kind, variables } = this.state;
    const found = await this.ask("beliefs", this.given(findings), signal);
    const seen = findings.filter((own) => !own.forced);
    const measure = seen.some((own) => variables[own.variable].kind === "gaussian") ? "density" : "probability";
    const summary = [
      kind === "network" && seen.length && found.log_z !== null ? `Their ${measure} is ${chance(found.log_z)}.` : "",
      kind === "diagram" ? OPTIONS : "",
      kind === "diagram" ? `The best strategy is worth ${rounded(found.expected_utility, 6)}.` : "",
    ];
    this.#tell(found);
    return { at: (variable) => found.beliefs[variable], summary: [...summary.filter(Boolean), ...remarksOf(found)] };
  }

  /** An answer that is not exact says so over the graph, whichever panel is open. @param {{remarks?: string[]}} found */
  #tell(found) {
    if (found.remarks) notify(remarksOf(found).join("\n"));
  }

  /** @param {Finding[]} findings @param {AbortSignal} signal @returns {Promise<Answer>} */
  async #track(findings, signal) {
    const byStep = Map.groupBy(findings, (own) => own.step);
    const steps = Array.from({ length: this.time.steps }, (_, step) => this.#pairs(byStep.get(step) ?? []));
    const { variables } = this.state;
    const found = await this.ask("track", { steps, smooth: this.time.smooth, do: this.given(findings).do }, signal);
    /** @type {number[][][]} */
    const series = found.series;
    /** @type {Answer["at"]} */
    const at = (v, step) => {
      if (step < 0 || step >= steps.length) return undefined;
      const own = series[v].map((values) => values[step]);
      return variables[v].kind === "gaussian"
        ? { caption: `${rounded(own[0])} ± ${rounded(own[1], 3)}` }
        : { probabilities: own };
    };
    this.#tell(found);
    return { at, series, summary: remarksOf(found) };
  }

  /** @param {View} view */
  #draw({ folded, scale, around }) {
    const names = folded?.map((variable) => this.nameOf(variable));
    return this.ask("drawing", { folded: names, scale, around: around === undefined ? null : this.nameOf(around) });
  }

  /**
   * Sends a request that answers with the model. They go one at a time, since each names the version before.
   * @param {string} name @param {() => object} fields
   */
  change(name, fields = () => ({}), redraws = true) {
    const done = this.#changes.then(async () => {
      try {
        const found = await request(name, name === "model" ? {} : { ...fields(), revision: this.state.revision });
        this.follow(found, redraws);
        return found;
      } catch (error) {
        if (error instanceof Refusal && error.facts.status === 409) this.follow(await request("model"));
        throw error;
      }
    });
    this.#changes = done.catch(() => {});
    return done;
  }

  /** @param {Record<string, any>[]} edits */
  edit(edits, redraws = true) {
    const asked = this.state;
    // An edit may wait behind one that renames its variable.
    const renamed = (/** @type {Record<string, any>} */ own) => {
      const v = translation(asked, this.state).variable(asked.variables.findIndex(({ name }) => name === own.variable));
      return v < 0 ? own : { ...own, variable: this.nameOf(v) };
    };
    return this.change("edit", () => ({ edits: edits.map(renamed) }), redraws);
  }

  /** @param {State} state */
  follow(state, redraws = true) {
    if (state.revision === this.state.revision) {
      this.state = state;
      this.dispatchEvent(new Event("version"));
      return;
    }
    const isOther = state.identity !== this.state.identity;
    if (isOther) this.explorer.findings = [];
    this.#adopt(state, isOther, redraws);
  }

  /** @param {State} state @param {boolean} isOther */
  #adopt(state, isOther, redraws = true) {
    const { explorer } = this;
    const { variable, finding } = translation(explorer.model, state);
    const moved = (/** @type {number | undefined} */ v) =>
      isOther || v === undefined || variable(v) < 0 ? undefined : variable(v);
    const [findings, { folded, scale, around }] = [explorer.findings.flatMap(finding), explorer.view];
    const lost = explorer.findings.length - findings.length;
    const anchor = explorer.graph?.nodeOf(explorer.selected)?.centre;
    const wasLaidOut = explorer.graph?.drawing.scale === null;
    notify(
      [...remarksOf(state), lost ? `Withdrew ${counted(lost, "finding")} that the model no longer fits.` : ""]
        .join("\n")
        .trim(),
    );
    this.state = state;
    explorer.view = isOther
      ? {}
      : { folded: folded?.map(variable).filter((v) => v >= 0), scale, around: moved(around) };
    Object.assign(explorer, { model: state, findings, selected: moved(explorer.selected), clashing: [] });
    if (isOther) explorer.step = 0;
    if (redraws) Object.assign(explorer, { graph: undefined, answer: undefined, before: undefined });
    this.dispatchEvent(new Event("version"));
    if (!state.kind) return explorer.clear();
    if (redraws) {
      explorer.draw({}, isOther).then(() => {
        // A fresh layout may put everything elsewhere. What is selected then stays where it was on the screen.
        if (isOther || explorer.graph?.drawing.scale !== null) return;
        if (wasLaidOut && anchor && explorer.selected !== undefined) explorer.keep(explorer.selected, anchor);
        else explorer.viewport.fit(explorer.graph.box);
      });
    }
    explorer.setFindings(findings);
  }

  #remember() {
    const { identity, kind, variables } = this.state;
    const { findings } = this.explorer;
    const seen = new Set(findings.map((own) => own.variable));
    const model = {
      kind,
      variables: variables.map(({ name, states }, v) => ({ name, states: seen.has(v) ? states : [] })),
    };
    remember("findings", { identity, model, findings, time: this.time });
  }
}
