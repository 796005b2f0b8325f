// The library's picture of a model, with its bars set and its nodes marked.

/** @import { Belief, Drawing, Finding, Point } from "sepset/types.js" */
import { percent, rounded } from "sepset/figures.js";

const VISIBLE_CHANGE = 0.005;
const SPIKE = Array.from({ length: 61 }, (_, i) => Number(i === 30)); // the density of a number that is known

/** @param {Element} parent @param {string} name */
const rectIn = (parent, name) => /** @type {SVGRectElement} */ (parent.querySelector(name));

/** Writing what is there already would still cost a repaint. @param {Element | null} element @param {string} text */
function write(element, text) {
  if (element && element.textContent !== text) element.textContent = text;
}

/** @param {Element} element @param {string} name @param {string | number} value */
function set(element, name, value) {
  if (element.getAttribute(name) !== `${value}`) element.setAttribute(name, `${value}`);
}

/** One state's row in a node. */
class Row {
  /** @param {Element} element */
  constructor(element) {
    this.element = element;
    this.bar = rectIn(element, ".bar");
    this.was = rectIn(element, ".was");
    this.figure = element.querySelector(".figure");
    const track = rectIn(element, ".track");
    this.left = track.x.baseVal.value;
    this.width = track.width.baseVal.value;
  }

  /** @param {number | undefined} p @param {number | undefined} before @param {string | undefined} text */
  paint(p, before, text) {
    const change = p === undefined || before === undefined ? 0 : p - before;
    const moved = Math.abs(change) >= VISIBLE_CHANGE;
    set(this.bar, "width", ((p ?? 0) * this.width).toFixed(1));
    set(this.was, "width", moved ? 1.5 : 0);
    if (moved) set(this.was, "x", (this.left + (before ?? 0) * this.width - 0.75).toFixed(1));
    write(this.figure, text ?? (p === undefined ? "" : (moved ? (change > 0 ? "▴ " : "▾ ") : "") + percent(p)));
  }
}

export class GraphNode {
  /** @param {SVGGElement} element @param {number} variable @param {number} lag */
  constructor(element, variable, lag) {
    this.element = element;
    this.variable = variable;
    this.lag = lag;
    this.rows = [...element.querySelectorAll(".state")].map((row) => new Row(row));
    this.box = DOMRect.fromRect(/** @type {SVGGraphicsElement} */ (element.querySelector(".box")).getBBox());
    /** @type {Point} */
    this.centre = { x: this.box.x + this.box.width / 2, y: this.box.y + this.box.height / 2 };
    this.density = element.querySelector(".density");
    this.base = Number(this.density?.getAttribute("d")?.match(/,(\S+)/)?.[1]);
    this.moments = element.querySelector(".moments");
    /** The line of a utility that shows its mean. @type {Element | null} */
    this.value = null;
  }

  /** @param {Belief | undefined} belief @param {Belief | undefined} before */
  paint(belief, before) {
    for (const [k, row] of this.rows.entries()) {
      const utility = belief?.utilities && rounded(belief.utilities[k]);
      row.paint(belief?.probabilities?.[k], before?.probabilities?.[k], utility);
    }
    write(this.value, belief?.utility === undefined ? "" : rounded(belief.utility));
    write(this.moments, belief?.caption ?? "");
    if (!this.density) return;
    const [left, width, heights] = [
      this.box.x + 8,
      this.box.width - 16,
      belief?.heights?.length === 0 && !belief.caption?.includes("±") ? SPIKE : (belief?.heights ?? []),
    ];
    const points = heights.map(
      (height, i) => `${left + (width * (i + 0.5)) / heights.length},${this.base - 36 * height}`,
    );
    set(this.density, "d", `M${left},${this.base} ${points.join(" ")} ${left + width},${this.base} Z`);
    for (const [i, end] of this.element.querySelectorAll(".end").entries()) write(end, belief?.ends?.[i] ?? "");
  }

  /** @param {Finding | undefined} finding @param {string} label */
  mark(finding, label) {
    this.element.classList.toggle("observed", finding !== undefined);
    this.element.classList.toggle("forced", finding?.forced === true);
    set(this.element, "aria-label", label);
    const states = finding?.states ?? [];
    for (const [k, { element }] of this.rows.entries()) {
      element.classList.toggle("chosen", states.length === 1 && states[0] === k);
      element.classList.toggle("out", states.length > 1 && !states.includes(k));
    }
  }
}

export class Graph {
  /** @param {HTMLElement} parent @param {Drawing} drawing */
  constructor(parent, drawing) {
    const parsed = new DOMParser().parseFromString(drawing.svg, "image/svg+xml").documentElement;
    this.root = /** @type {SVGSVGElement} */ (/** @type {Element} */ (document.adoptNode(parsed)));
    const { x, y, width, height } = this.root.viewBox.baseVal;
    this.box = new DOMRect(x, y, width, height);
    // The picture's own coordinates become those of its parent, so that a redrawing moves nothing.
    this.root.style.translate = `${x}px ${y}px`;
    parent.replaceChildren(this.root);
    this.drawing = drawing;
    this.edges = [...this.root.querySelectorAll(".edge")];
    const elements = /** @type {NodeListOf<SVGGElement>} */ (this.root.querySelectorAll(".node"));
    this.nodes = drawing.nodes.map(([variable, lag], i) => new GraphNode(elements[i], variable, lag));
    for (const [i, { element, variable }] of this.nodes.entries()) {
      element.setAttribute("role", "button");
      element.setAttribute("tabindex", i ? "-1" : "0");
      element.dataset.variable = `${variable}`;
      if (element.matches(".utility") && !drawing.folded.includes(variable)) {
        this.nodes[i].value = [...element.querySelectorAll(".title")].at(-1) ?? null;
      }
    }
  }

  /** @param {EventTarget | null} target */
  nodeAt(target) {
    const element = target instanceof Element ? target.closest(".node") : null;
    return element ? this.nodes.find((node) => node.element === element) : undefined;
  }

  /** In the present step, if it is drawn in several. @param {number | undefined} variable */
  nodeOf(variable) {
    const own = this.nodes.filter((node) => node.variable === variable);
    return own.find((node) => node.lag === 0) ?? own.at(0);
  }

  /** @param {string} name @param {(node: GraphNode) => boolean} has */
  classify(name, has) {
    for (const node of this.nodes) node.element.classList.toggle(name, has(node));
  }

  /** @param {string} name @param {(tail: GraphNode, head: GraphNode) => boolean} has */
  classifyEdges(name, has) {
    for (const [i, [a, b]] of this.drawing.edges.entries())
      this.edges[i].classList.toggle(name, has(this.nodes[a], this.nodes[b]));
  }

  /** The node that an arrow key leads to. @param {GraphNode} from @param {Point} way */
  towards(from, way) {
    const cost = (/** @type {GraphNode} */ { centre }) => {
      const [x, y] = [centre.x - from.centre.x, centre.y - from.centre.y];
      const [along, across] = [x * way.x + y * way.y, Math.abs(x * way.y - y * way.x)];
      return along > 1 ? along + 2.5 * across : Infinity;
    };
    return this.nodes.reduce((best, node) => (cost(node) < cost(best) ? node : best), from);
  }
}
