// Editing in the graph itself: adding, dragging and deleting nodes, and drawing arcs.

/** @import { Bench } from "sepset/bench.js" */
/** @import { GraphNode } from "sepset/graph.js" */
/** @import { Label, Point } from "sepset/types.js" */
/** @import { Drag } from "sepset/viewport.js" */
import { ARROWS } from "sepset/controls.js";
import { byId, svg } from "sepset/dom.js";
import { complain, Refusal } from "sepset/notices.js";

const [MARGIN, NUDGE] = [40, 20];

export class Canvas {
  #handle = svg("circle", { class: "handle", r: 8 }, svg("title", {}, "Drag onto another node to draw an arc"));

  /** @param {Bench} bench */
  constructor(bench) {
    this.bench = bench;
    const { explorer, tabs } = bench;
    const { viewport } = explorer;
    for (const name of ["select", "draw"]) explorer.addEventListener(name, () => this.#showHandle());
    tabs.addEventListener("open", () => this.#showHandle());
    viewport.claim = (target, start) => (this.#isOn ? this.#drag(target, start) : undefined);
    viewport.frame.addEventListener("dblclick", (event) => {
      if (this.#hasArcs && explorer.graph && !explorer.graph.nodeAt(event.target))
        this.add("table", viewport.pointOf(event));
    });
    viewport.frame.addEventListener("keydown", (event) => {
      const [node, way] = [explorer.graph?.nodeAt(event.target), ARROWS[event.key]];
      if (!node || !this.#isOn) return;
      if (event.altKey && way && this.#isFree) {
        this.#send(this.#moves(node.variable, { x: node.centre.x + NUDGE * way.x, y: node.centre.y + NUDGE * way.y }));
      } else if (event.key === "Delete" || event.key === "Backspace") {
        this.#send({ edit: "remove_node", variable: bench.nameOf(node.variable) });
      } else return;
      event.preventDefault();
    });
  }

  get #isOn() {
    return this.bench.tabs.current?.name === "Edit";
  }

  get #hasArcs() {
    return this.#isOn && this.bench.state.kind !== "factor graph";
  }

  /** Whether nodes may go anywhere, unlike those of two steps, or of one variable's neighbours. */
  get #isFree() {
    const { explorer } = this.bench;
    return !!explorer.graph && !explorer.isDynamic && explorer.view.around === undefined;
  }

  #showHandle() {
    const { graph, selected } = this.bench.explorer;
    const node = graph?.nodeOf(selected);
    byId("picture").classList.toggle("editing", this.#isOn);
    if (!node || !this.#hasArcs || node.element.matches(".utility")) return this.#handle.remove();
    this.#handle.setAttribute("cx", `${node.centre.x}`);
    this.#handle.setAttribute("cy", `${node.box.bottom + 3}`);
    node.element.append(this.#handle);
  }

  /** @param {object[]} edits */
  async #send(...edits) {
    try {
      await this.bench.edit(edits);
      return true;
    } catch (error) {
      await this.bench.explorer.draw();
      if (error instanceof Refusal) this.markCycle(error.facts.cycle);
      complain(error);
      return false;
    }
  }

  /** @param {Label[] | undefined} names */
  markCycle(names) {
    const { explorer } = this.bench;
    if (!names) return;
    explorer.graph?.classify("clash", (node) => names.includes(this.bench.nameOf(node.variable)));
    explorer.addEventListener("select", () => explorer.paint(), { once: true });
  }

  /**
   * The edit that puts a variable at a point. Any node with no place of its own is given the one that it is drawn at.
   * @param {number | string} variable Its position, or the name of a new one. @param {Point} point
   */
  #moves(variable, point) {
    const { explorer, state } = this.bench;
    const { nodes, box, drawing } = /** @type {NonNullable<typeof explorer.graph>} */ (explorer.graph);
    // Other programs expect no negative position.
    const shift = drawing.scale
      ? { x: 0, y: 0 }
      : { x: MARGIN - Math.min(box.x, point.x - 100), y: MARGIN - Math.min(box.y, point.y - 60) };
    const scale = drawing.scale ?? 1;
    const saved = (/** @type {Point} */ { x, y }) => [x + shift.x, y + shift.y].map((each) => Math.round(each / scale));
    const loose = nodes.filter((node) => !drawing.scale || !("position" in state.variables[node.variable].notes));
    const positions = loose.map((node) => [this.bench.nameOf(node.variable), saved(node.centre)]);
    positions.push([typeof variable === "number" ? this.bench.nameOf(variable) : variable, saved(point)]);
    explorer.view.scale = scale;
    const pan = () =>
      explorer.graph?.drawing.scale &&
      explorer.viewport.panBy(-shift.x * explorer.viewport.zoom, -shift.y * explorer.viewport.zoom);
    explorer.addEventListener("draw", pan, { once: true });
    return { edit: "move", positions };
  }

  /** @param {string} kind @param {Point} [point] */
  async add(kind, point) {
    const { bench } = this;
    const { explorer } = bench;
    const taken = new Set(bench.state.variables.map(({ name }) => `${name}`.toLowerCase()));
    const stem = kind === "decision" || kind === "utility" ? kind : "node";
    let number = 1;
    while (taken.has(`${stem}${number}`)) number++;
    const variable = `${stem}${number}`;
    const place = this.#isFree ? [this.#moves(variable, point ?? this.#freePoint())] : [];
    explorer.view.around = undefined;
    if (!(await this.#send({ edit: "add_node", variable, kind }, ...place))) return;
    explorer.select(bench.positionOf(variable));
    const show = () => {
      const [{ graph, viewport }, node] = [explorer, explorer.graph?.nodeOf(explorer.selected)];
      if (graph && node && !viewport.shows(node.box)) viewport.fit(graph.box);
    };
    explorer.addEventListener("draw", show, { once: true });
    /** @type {HTMLInputElement | null} */ (byId("panel").querySelector('[data-key="Name"]'))?.select();
  }

  /** The empty place nearest the middle of the view, along a spiral. */
  #freePoint() {
    const { graph, viewport } = this.bench.explorer;
    for (let turn = 0; ; turn += 0.4) {
      const [x, y] = [viewport.middle.x + 22 * turn * Math.cos(turn), viewport.middle.y + 14 * turn * Math.sin(turn)];
      const isNear = (/** @type {GraphNode} */ { box }) =>
        x > box.left - 110 && x < box.right + 110 && y > box.top - 70 && y < box.bottom + 70;
      if (!graph?.nodes.some(isNear)) return { x, y };
    }
  }

  layOut() {
    this.#send({ edit: "move", positions: this.bench.state.variables.map(({ name }) => [name, null]) });
  }

  /** @param {Element} target @param {Point} start @returns {Drag | undefined} */
  #drag(target, start) {
    const { graph } = this.bench.explorer;
    const node = graph?.nodeAt(target);
    if (!graph || !node) return undefined;
    const wires = svg("path", { class: "wire" });
    const draw = (/** @type {Point} */ to, /** @type {Point[]} */ ends) => {
      wires.setAttribute("d", ends.map(({ x, y }) => `M${x},${y} L${to.x},${to.y}`).join(" "));
      graph.root.append(wires);
    };
    if (target === this.#handle) {
      const under = (/** @type {Point} */ { x, y }) =>
        graph.nodes.find(({ box }) => x >= box.left && x <= box.right && y >= box.top && y <= box.bottom);
      const end = (/** @type {Point | null} */ point) => {
        const head = point && under(point);
        wires.remove();
        if (!head || head === node) return;
        const [parent, variable] = [node, head].map((each) => this.bench.nameOf(each.variable));
        this.#send({ edit: "add_arc", parent, variable, lag: node.lag - head.lag });
      };
      return { move: (point) => draw(point, [start]), end };
    }
    if (!this.#isFree) return undefined;
    const own = graph.nodes.indexOf(node);
    const others = graph.drawing.edges
      .filter((edge) => edge.includes(own))
      .map(([a, b]) => graph.nodes[a + b - own].centre);
    const centre = (/** @type {Point} */ { x, y }) => ({
      x: node.centre.x + x - start.x,
      y: node.centre.y + y - start.y,
    });
    graph.classifyEdges("dragged", (tail, head) => tail === node || head === node);
    return {
      move(point) {
        node.element.setAttribute("transform", `translate(${point.x - start.x} ${point.y - start.y})`);
        draw(centre(point), others);
      },
      end: (point) => (point ? this.#send(this.#moves(node.variable, centre(point))) : this.bench.explorer.draw()),
    };
  }
}
