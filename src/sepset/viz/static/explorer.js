// The state of a page: its model, the findings, their answer, and what is selected and drawn.

/** @import { Answer, Engine, Finding, Outline, Point, View } from "sepset/types.js" */
/** @import { GraphNode } from "sepset/graph.js" */
import { byId } from "sepset/dom.js";
import { inWords, isEmpty, ruledOut, toggled } from "sepset/findings.js";
import { Graph } from "sepset/graph.js";
import { complain, Job, notify, Refusal, reason } from "sepset/notices.js";
import { Viewport } from "sepset/viewport.js";

const READABLE = 0.7; // the zoom

/** Its events are "findings", "answer", "select" and "draw". */
export class Explorer extends EventTarget {
  /** @type {Outline} */
  model = { kind: null, variables: [] };
  /** @type {Finding[]} */
  findings = [];
  /** Those that are impossible together. @type {Finding[]} */
  clashing = [];
  /** @type {Answer | undefined} */
  answer;
  /** The answer before, to show what changed. @type {Answer | undefined} */
  before;
  /** @type {number | undefined} */
  selected;
  /** @type {Graph | undefined} */
  graph;
  /** @type {View} */
  view = {};
  /** The step of a dynamic network that is shown. */
  step = 0;
  viewport = new Viewport(byId("viewport"), byId("picture"));
  #answering = new Job();
  #drawing = new Job();
  #hasFailed = false;

  /** @param {Engine} engine */
  constructor(engine) {
    super();
    this.engine = engine;
  }

  get isDynamic() {
    return this.model.kind === "dynamic network";
  }

  /** @param {string} name */
  emit(name) {
    this.dispatchEvent(new Event(name));
  }

  /** A variable's finding, or an empty one to start from. @param {number} variable @returns {Finding} */
  findingOn(variable, lag = 0) {
    const step = !this.isDynamic ? undefined : this.model.variables[variable].static ? 0 : this.step - lag;
    return this.findings.find((own) => own.variable === variable && (own.step ?? step) === step) ?? { variable, step };
  }

  /** Puts it in place of any other on its variable. An empty one withdraws that. @param {Finding} finding */
  observe(finding) {
    const { variable, step } = finding;
    if ((step ?? 0) < 0) return;
    const others = this.findings.filter(
      (own) => own.variable !== variable || (step !== undefined && (own.step ?? step) !== step),
    );
    this.setFindings(isEmpty(finding) ? others : [...others, finding]);
  }

  /** @param {number} variable @param {number} state @param {boolean} rulesOut */
  choose(variable, state, rulesOut, lag = 0) {
    const [old, count] = [this.findingOn(variable, lag), this.model.variables[variable].states.length];
    if (state >= count) return;
    this.observe(rulesOut && !this.isDynamic ? ruledOut(old, state, count) : toggled(old, state));
  }

  /** @param {Finding[]} findings */
  setFindings(findings) {
    this.findings = findings;
    this.emit("findings");
    return this.ask();
  }

  async ask() {
    const [findings, picture] = [this.findings, byId("picture")];
    /** @param {Answer | undefined} answer @param {Finding[]} clashing */
    const show = (answer, clashing) => {
      this.before = this.answer ?? this.before;
      Object.assign(this, { answer, clashing });
      picture.classList.remove("stale");
      this.paint();
      this.emit("answer");
    };
    const done = (/** @type {Answer} */ answer) => {
      if (this.#hasFailed) notify("");
      this.#hasFailed = false;
      show(answer, []);
    };
    // With no answer the bars are empty, since the last ones were for other findings.
    const failed = (/** @type {unknown} */ error) => {
      const clashing = (error instanceof Refusal && error.facts.findings) || [];
      this.#hasFailed = true;
      show(undefined, clashing);
      const last = findings.findLast((own) => clashing.includes(own) || !clashing.length);
      const listed = clashing.map((/** @type {Finding} */ own) => inWords(own, this.model.variables[own.variable]));
      const text = `Impossible${listed.length > 1 ? " together" : ""}: ${listed.join(", ")}.`;
      const withdraw = () => this.setFindings(this.findings.filter((own) => own !== last));
      /** @type {[string, () => unknown]} */
      const action =
        error instanceof Refusal && last ? ["Withdraw the last", withdraw] : ["Try again", () => this.ask()];
      notify(listed.length ? text + (this.isDynamic ? " That cannot follow the earlier steps." : "") : reason(error), {
        fault: true,
        action,
      });
    };
    const onSlow = () => picture.classList.add("stale");
    await this.#answering.run((signal) => this.engine.answer(findings, signal), done, failed, onSlow);
  }

  paint() {
    const { graph, model } = this;
    if (!graph) return;
    for (const node of graph.nodes) {
      const [{ variable, lag }, finding] = [node, this.findingOn(node.variable, node.lag)];
      const [own, isSeen] = [model.variables[variable], !isEmpty(finding)];
      node.paint(
        this.answer?.at(variable, this.step - lag),
        isSeen ? undefined : this.before?.at(variable, this.step - lag),
      );
      node.mark(isSeen ? finding : undefined, isSeen ? inWords(finding, own) : own.title);
      node.element.classList.toggle("clash", this.clashing.includes(finding));
    }
    graph.classifyEdges("cut", (_, head) => head.element.classList.contains("forced"));
  }

  /** @param {View} changes */
  async draw(changes = {}, fits = false) {
    const view = { ...this.view, ...changes };
    await this.#drawing.run(
      () => this.engine.draw(view),
      (drawing) => {
        const hadFocus = byId("picture").contains(document.activeElement);
        this.view = { ...view, folded: drawing.folded, scale: drawing.scale ?? view.scale };
        this.graph = new Graph(byId("picture"), drawing);
        if (fits) this.viewport.fit(this.graph.box, READABLE);
        this.paint();
        this.#markSelected();
        if (hadFocus) (this.graph.nodeOf(this.selected)?.element ?? this.viewport.frame).focus({ preventScroll: true });
        this.emit("draw");
      },
      (error) => {
        this.clear();
        complain(error);
      },
    );
  }

  clear() {
    this.graph = undefined;
    byId("picture").replaceChildren();
  }

  /** @param {number | undefined} variable */
  select(variable) {
    this.selected = variable;
    this.#markSelected();
    this.emit("select");
  }

  #markSelected() {
    const isSelected = (/** @type {GraphNode} */ node) => node.variable === this.selected;
    this.graph?.classify("selected", isSelected);
    this.graph?.classifyEdges("near", (tail, head) => isSelected(tail) || isSelected(head));
  }

  /** Selects a variable, and brings it into view at a size that can be read. @param {number} variable */
  async reveal(variable) {
    this.select(variable);
    if (!this.graph?.nodeOf(variable) && this.engine.isServer) await this.drawAround(variable);
    const [node, { viewport }] = [this.graph?.nodeOf(variable), this];
    if (node && !(viewport.zoom >= READABLE && viewport.shows(node.box))) {
      viewport.centreOn(node.centre, Math.max(viewport.zoom, 1));
    }
  }

  /** Draws only a variable's Markov blanket; or with none, everything. @param {number | undefined} around */
  drawAround(around) {
    const kept = this.view.around === undefined ? this.view.folded : this.view.foldedInWhole;
    return this.draw({ around, folded: around === undefined ? kept : undefined, foldedInWhole: kept }, true);
  }

  /** Folds or unfolds one node, which stays where it is on the screen. @param {number} variable */
  async fold(variable) {
    const [folded, before] = [new Set(this.view.folded), this.graph?.nodeOf(variable)];
    await this.draw({ folded: [...folded.symmetricDifference(new Set([variable]))] });
    if (before) this.keep(variable, before.centre);
  }

  /** After a redrawing, pans so that a node shows where that point did. @param {number} variable @param {Point} was */
  keep(variable, was) {
    const [now, { viewport }] = [this.graph?.nodeOf(variable)?.centre ?? was, this];
    viewport.panBy((was.x - now.x) * viewport.zoom, (was.y - now.y) * viewport.zoom);
  }
}
