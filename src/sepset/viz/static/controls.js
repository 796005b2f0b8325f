// The clicks and keys of the graph, its toolbar, and the search.

/** @import { Explorer } from "sepset/explorer.js" */
/** @import { Point } from "sepset/types.js" */
import { byId, html, isTyping } from "sepset/dom.js";
import { notify } from "sepset/notices.js";

const ZOOM = 1.3;
/** @type {Record<string, Point | undefined>} */
export const ARROWS = {
  ArrowLeft: { x: -1, y: 0 },
  ArrowRight: { x: 1, y: 0 },
  ArrowUp: { x: 0, y: -1 },
  ArrowDown: { x: 0, y: 1 },
};

/** @param {Explorer} explorer */
export function connectControls(explorer) {
  connectGraph(explorer);
  connectToolbar(explorer);
  connectSearch(explorer);
}

/** @param {Explorer} explorer */
function connectGraph(explorer) {
  const { frame } = explorer.viewport;
  // A browser moves a tap to what it thinks was meant, which among such close rows is often another.
  /** @type {Element | null} */
  let touched = null;
  frame.addEventListener("pointerdown", ({ pointerType, clientX, clientY }) => {
    touched = pointerType === "touch" ? document.elementFromPoint(clientX, clientY) : null;
  });
  const stateAt = (/** @type {EventTarget | null} */ target) =>
    explorer.graph?.nodeAt(target)?.rows.findIndex((row) => row.element.contains(/** @type {Node} */ (target))) ?? -1;
  frame.addEventListener("click", (event) => {
    const target = touched ?? event.target;
    const [node, state] = [explorer.graph?.nodeAt(target), stateAt(target)];
    if (node && state >= 0) explorer.choose(node.variable, state, event.shiftKey, node.lag);
    else explorer.select(node?.variable);
  });
  /** @type {unknown} */
  let hovered;
  frame.addEventListener("pointerover", ({ target }) => {
    const node = explorer.graph?.nodeAt(target);
    if (node !== hovered) explorer.graph?.classifyEdges("hovered", (tail, head) => tail === node || head === node);
    hovered = node;
  });
  frame.addEventListener("dblclick", (event) => {
    const node = explorer.graph?.nodeAt(event.target);
    if (node && stateAt(event.target) < 0 && explorer.engine.isServer) explorer.fold(node.variable);
  });
  frame.addEventListener("keydown", (event) => {
    const [graph, node, way] = [explorer.graph, explorer.graph?.nodeAt(event.target), ARROWS[event.key]];
    const digit = Number(event.code.match(/^Digit([1-9])$/)?.[1]);
    if (!graph || event.ctrlKey || event.metaKey || event.altKey) return;
    if (!node) {
      if (!way) return;
      explorer.viewport.panBy(-60 * way.x, -60 * way.y);
    } else if (way) {
      const next = graph.towards(node, way);
      next.element.focus({ preventScroll: true });
      explorer.reveal(next.variable);
    } else if (digit) explorer.choose(node.variable, digit - 1, event.shiftKey, node.lag);
    else if (event.key === "f" && explorer.engine.isServer) explorer.fold(node.variable);
    else if (event.key === "Enter" || event.key === " ") {
      explorer.select(node.variable);
      byId("panel").focus();
    } else return;
    event.preventDefault();
  });
  // The graph is one stop for the Tab key: the node that last had the focus.
  frame.addEventListener("focusin", ({ target }) => {
    const node = explorer.graph?.nodeAt(target);
    if (!node) return;
    frame.querySelector('[tabindex="0"]')?.setAttribute("tabindex", "-1");
    node.element.setAttribute("tabindex", "0");
    if (node.element.matches(":focus-visible") && !explorer.viewport.shows(node.box))
      explorer.viewport.centreOn(node.centre);
  });
}

/** @param {Explorer} explorer */
function connectToolbar(explorer) {
  const { viewport } = explorer;
  const isFolded = () => explorer.view.folded?.length === explorer.model.variables.length;
  const actions = {
    "zoom-in": () => viewport.zoomBy(ZOOM),
    "zoom-out": () => viewport.zoomBy(1 / ZOOM),
    fit: () => explorer.graph && viewport.fit(explorer.graph.box),
    fold: () => explorer.draw({ folded: isFolded() ? [] : [...explorer.model.variables.keys()], scale: null }, true),
    whole: () => explorer.drawAround(undefined),
  };
  for (const [id, act] of Object.entries(actions)) byId(id).addEventListener("click", act);
  explorer.addEventListener("draw", () => {
    byId("fold").textContent = isFolded() ? "Unfold all" : "Fold all";
    byId("whole").hidden = explorer.view.around === undefined;
  });
  /** @type {Record<string, (() => unknown) | undefined>} */
  const keys = {
    "+": actions["zoom-in"],
    "=": actions["zoom-in"],
    "-": actions["zoom-out"],
    0: actions.fit,
    "/": () => byId("search").querySelector("input")?.select(),
    Escape: () => (explorer.graph?.nodeOf(explorer.selected) ?? explorer.graph?.nodes[0])?.element.focus(),
  };
  document.addEventListener("keydown", (event) => {
    const act = keys[event.key];
    if (!act || event.defaultPrevented || isTyping(event) || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    act();
  });
}

/** @param {Explorer} explorer */
function connectSearch(explorer) {
  const input = /** @type {HTMLInputElement} */ (byId("search").querySelector("input"));
  const find = async () => {
    const text = input.value.trim().toLowerCase();
    const names = explorer.model.variables.map(({ title, name }) => [title.toLowerCase(), `${name}`.toLowerCase()]);
    const exact = names.findIndex((own) => own.includes(text));
    const found = exact >= 0 ? exact : names.findIndex((own) => own.some((name) => name.includes(text)));
    if (found < 0) return notify(`No variable has “${input.value}” in its name.`, { brief: true });
    await explorer.reveal(found);
    explorer.graph?.nodeOf(found)?.element.focus({ preventScroll: true });
  };
  input.addEventListener("focus", () => {
    byId("variables").replaceChildren(...explorer.model.variables.map(({ title }) => html("option", { value: title })));
  });
  // Choosing from the list is not typing.
  input.addEventListener("input", (event) => {
    if (input.value && (!(event instanceof InputEvent) || event.inputType === "insertReplacementText")) find();
  });
  byId("search").addEventListener("submit", (event) => {
    event.preventDefault();
    if (input.value.trim()) find();
  });
}
