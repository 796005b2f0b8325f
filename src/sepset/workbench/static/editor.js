// The panel that edits the selected node: its name, states, parents, numbers and notes.

/** @import { Bench } from "sepset/bench.js" */
/** @import { Child } from "sepset/dom.js" */
/** @import { NodeFacts } from "sepset/grid.js" */
/** @import { Variable } from "sepset/types.js" */
import { Canvas } from "sepset/canvas.js";
import { button, choice, field, heading, hint, html, icon, line } from "sepset/dom.js";
import { Grid } from "sepset/grid.js";
import { complain, Job, Refusal, reason } from "sepset/notices.js";

const KINDS = { table: "Chance", noisy: "Noisy", gaussian: "Gaussian", decision: "Decision", utility: "Utility" };
const ROLES = ["", "fault", "observation", "auxiliary"];

export class EditPanel {
  name = "Edit";
  /** @type {Grid | undefined} */
  #grid;
  #page = { since: Infinity, first_row: 0 };
  /** Why an edit was refused, in the section that asked for it. */
  #fault = { section: "", text: "" };
  #lag = 0;
  #job = new Job();

  /** @param {Bench} bench */
  constructor(bench) {
    this.bench = bench;
    this.canvas = new Canvas(bench);
  }

  /** @param {string} event */
  update(event) {
    const { bench } = this;
    const own = bench.state.variables[bench.explorer.selected ?? -1];
    this.#fault = { section: "", text: "" };
    if (event === "select" && this.#grid?.variable !== own?.name) {
      this.#page = { since: Infinity, first_row: 0 };
      this.#grid = undefined;
    }
    if (!own || bench.state.kind === "factor graph") {
      this.#grid = undefined;
      return;
    }
    const turnTo = (/** @type {number} */ row) => this.#turn({ first_row: row });
    const fields = { ...this.#page, variable: own.name, since: Math.min(this.#page.since, 1e6) };
    const show = (/** @type {NodeFacts} */ facts) => {
      this.#grid = new Grid(bench, own.name, facts, turnTo);
      bench.tabs.render();
    };
    // If an edit has overtaken the request, the answer to that edit asks again.
    const failed = (/** @type {unknown} */ error) =>
      (error instanceof Refusal && error.facts.status === 409) || complain(error);
    this.#job.run((signal) => bench.ask("node", fields, signal), show, failed);
  }

  /** @param {{since?: number, first_row?: number}} page */
  #turn(page) {
    Object.assign(this.#page, page);
    this.update("page");
  }

  /** @param {string} section @param {string} edit @param {object} fields */
  async #edit(section, edit, fields = {}) {
    const { bench } = this;
    try {
      await bench.edit([{ edit, variable: bench.nameOf(bench.explorer.selected ?? -1), ...fields }]);
    } catch (error) {
      this.#fault = { section, text: reason(error) };
      if (error instanceof Refusal) this.canvas.markCycle(error.facts.cycle);
      bench.tabs.render();
    }
  }

  /** @param {string} section @param {Child[]} children */
  #section(section, ...children) {
    const fault = this.#fault.section === section && html("p", { class: "fault", role: "alert" }, this.#fault.text);
    return [heading(section), ...children, fault];
  }

  /** @param {Variable} own @param {NodeFacts} facts */
  #states({ states }, { edges }) {
    const edit = (/** @type {string} */ name, /** @type {object} */ fields) => this.#edit("States", name, fields);
    const rows = states.map((state, k) =>
      line(
        field(`State ${k + 1}`, `${state}`, (to) => edit("rename_state", { state, to })),
        !edges && states.length > 1 && icon("✕", `Delete the state ${state}`, () => edit("remove_state", { state })),
      ),
    );
    const adder = field("New state", "", (state) => state && edit("add_state", { state }), {
      placeholder: "Add a state",
    });
    const cutter =
      edges && field("Edges", edges.join("  "), (text) => edit("set_edges", { edges: text.split(/[,;]?\s+|;/) }));
    return states.length
      ? this.#section(
          "States",
          html("div", { class: "states" }, ...rows, !edges && line(adder)),
          cutter && line("Edges", cutter),
        )
      : [];
  }

  /** @param {Variable} own @param {NodeFacts} facts */
  #parents(own, { parents }) {
    const { bench } = this;
    const chips = parents.map(([parent, lag]) => {
      const title = (bench.state.variables[bench.positionOf(parent)]?.title ?? "") + (lag ? `[t-${lag}]` : "");
      const remove = () => this.#edit("Parents", "remove_arc", { parent, lag });
      return html("span", { class: "chip" }, title, icon("✕", `Remove the arc from ${title}`, remove));
    });
    const others = bench.state.variables.filter((each) => each.kind !== "utility" && (each !== own || this.#lag > 0));
    const picker = choice("New parent", ["Add a parent…", ...others.map(({ title }) => title)], 0, () => {});
    const add = () =>
      picker.selectedIndex &&
      this.#edit("Parents", "add_arc", { parent: others[picker.selectedIndex - 1].name, lag: this.#lag });
    const lags = ["in the same step", "1 step before", "2 steps before", "3 steps before"];
    const setLag = (/** @type {number} */ lag) => {
      this.#lag = lag;
      bench.tabs.render();
    };
    const when = bench.state.kind !== "diagram" && choice("Lag", lags, this.#lag, setLag);
    return this.#section(
      "Parents",
      line(...chips),
      line(picker, when, button("Add", add, { "aria-label": "Add the parent" })),
    );
  }

  /** @param {Grid} grid */
  #numbers(grid) {
    const { kind, steps, since } = grid.facts;
    if (kind === "decision") return [hint("A decision's parents are what is known when it is made.")];
    const names = steps.map((step) => (step ? `From step ${step}` : "At the first step"));
    const forms = ["A full table", "Noisy: a strength for each cause"];
    const setKind = (/** @type {number} */ chosen) =>
      this.#edit("Numbers", "set_kind", { kind: chosen ? "noisy" : "table" });
    return this.#section(
      "Numbers",
      line(
        kind !== "gaussian" && kind !== "utility" && choice("Form", forms, Number(kind === "noisy"), setKind),
        steps.length > 1 &&
          choice("Steps", names, steps.indexOf(since), (chosen) => this.#turn({ since: steps[chosen], first_row: 0 })),
      ),
      ...grid.render(),
    );
  }

  /** @param {Variable} own */
  #notes({ notes }) {
    const note = (/** @type {string} */ name, /** @type {unknown} */ value) =>
      this.#edit("Notes", "annotate", { notes: { [name]: value } });
    const labelled = (/** @type {string} */ label, /** @type {Node} */ control) =>
      html("label", {}, html("span", {}, label), control);
    /** @type {HTMLTextAreaElement} */
    const text = html(
      "textarea",
      { rows: 2, "data-key": "text", onchange: () => note("text", text.value || null) },
      notes.text,
    );
    const cost = (/** @type {string} */ typed) =>
      note("cost", typed === "" ? null : Number.isFinite(Number(typed)) ? Number(typed) : typed);
    const fields = [
      labelled(
        "Title",
        field("Title", notes.title ?? "", (typed) => note("title", typed || null)),
      ),
      labelled("Description", text),
      labelled(
        "Unit",
        field("Unit", notes.unit ?? "", (typed) => note("unit", typed || null)),
      ),
      labelled(
        "Role",
        choice("Role", ROLES, ROLES.indexOf(notes.role ?? ""), (chosen) => note("role", ROLES[chosen] || null)),
      ),
      labelled("Cost to test", field("Cost", `${notes.cost ?? ""}`, cost)),
    ];
    return this.#section("Notes", html("div", { class: "fields" }, ...fields));
  }

  render() {
    const { bench, canvas } = this;
    const [own, grid] = [bench.state.variables[bench.explorer.selected ?? -1], this.#grid];
    if (bench.state.kind === "factor graph") {
      return [
        hint("A factor graph's nodes can be moved and annotated here. Its factors are edited in Python."),
        ...(own ? this.#notes(own) : []),
      ];
    }
    const adders = Object.entries(KINDS).map(([kind, text]) =>
      button(text, () => canvas.add(kind), { "aria-label": `Add a node: ${text}` }),
    );
    if (!own) {
      return [
        heading("Add a node"),
        line(...adders),
        hint(
          "Or double-click the background. Click a name to edit its node, and drag it to move it. Drag a selected node's dot onto another to draw an arc.",
        ),
        hint("From the keyboard, Alt and an arrow move the node that has the focus, and Delete deletes it."),
        line(
          button("Lay out afresh", () => canvas.layOut(), {
            disabled: !bench.explorer.graph?.drawing.scale || bench.explorer.isDynamic,
          }),
        ),
      ];
    }
    const rename = (/** @type {string} */ to) => this.#edit("Name", "rename_node", { to });
    return [
      heading("Add a node"),
      line(...adders),
      ...this.#section(
        "Name",
        line(
          field("Name", `${own.name}`, rename),
          button("Delete", () => this.#edit("Name", "remove_node")),
        ),
      ),
      ...(grid ? [...this.#states(own, grid.facts), ...this.#parents(own, grid.facts), ...this.#numbers(grid)] : []),
      ...this.#notes(own),
    ];
  }
}
