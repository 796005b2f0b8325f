/**
 * @typedef {object} Message
 * @property {number} edge
 * @property {boolean} forward
 * @property {boolean} moved Whether it differs from the last one.
 * @property {number[]} weights Its shares, if it is to be charted.
 *
 * @typedef {object} Mark What a step does to its picture, by the numbers of nodes and edges.
 * @property {string} picture
 * @property {boolean} arrows
 * @property {number[]} lit
 * @property {number[]} gone
 * @property {number[]} cut The edges that are gone after this step.
 * @property {number[]} married
 * @property {number[]} filled
 * @property {Message[]} sent
 */

const LEAST_TEXT = 11.1; // pixels

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} kind
 * @param {ParentNode} within
 */
function find(selector, kind, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof kind)) throw new Error(`${selector} is missing`);
  return found;
}

/** @type {Mark[]} */
const marks = JSON.parse(find("#marks", HTMLScriptElement).text);
const sections = document.querySelectorAll("section");
/** @type {Map<SVGPathElement, DOMPoint>} Measured at once, since measuring between changes is slow. */
const middles = new Map();
for (const edge of /** @type {NodeListOf<SVGPathElement>} */ (document.querySelectorAll("#factor .edge"))) {
  middles.set(edge, edge.getPointAtLength(edge.getTotalLength() / 2));
}
let current = 0;

/**
 * @param {Element} parent
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 */
function add(parent, tag, attributes) {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  return element;
}

/**
 * Draws a message as a small bar chart on the middle of its edge.
 * @param {SVGSVGElement} svg
 * @param {SVGPathElement} edge
 * @param {number[]} weights
 */
function chart(svg, edge, weights) {
  const { x, y } = middles.get(edge) ?? new DOMPoint();
  const step = Math.min(7, 42 / weights.length);
  const half = (step * weights.length) / 2;
  const state = edge.classList.contains("lit") ? "lit" : "";
  const group = add(svg, "g", { class: `message ${state}`, transform: `translate(${x} ${y})` });
  const bars = weights.map((weight, i) => `M${(i + 0.5) * step - half},7.5 v${-0.5 - 14.5 * weight}`);
  add(group, "rect", { x: -half - 3, y: -10, width: 2 * half + 6, height: 20, rx: 3 });
  add(group, "path", { d: bars.join(" "), "stroke-width": 0.8 * step });
}

/**
 * Marks a picture as the steps up to the current one leave it.
 * @param {SVGSVGElement} svg
 */
function paint(svg) {
  const nodes = svg.querySelectorAll(".node");
  const edges = /** @type {NodeListOf<SVGPathElement>} */ (svg.querySelectorAll(".edge"));
  /** @type {Map<SVGPathElement, number[]>} */
  const charts = new Map();
  svg.classList.toggle("undirected", !marks[current].arrows);
  for (const old of svg.querySelectorAll(".message")) old.remove();
  for (const element of [...nodes, ...edges]) element.classList.remove("lit", "gone", "leaving", "sent", "later");
  for (const edge of edges) edge.removeAttribute("style");
  for (const [i, mark] of marks.entries()) {
    if (mark.picture !== svg.id) continue;
    const now = i === current;
    for (const edge of mark.filled) edges[edge].classList.add("filled");
    if (i >= current)
      for (const edge of [...mark.married, ...mark.filled]) edges[edge].classList.add(now ? "lit" : "later");
    if (i > current) continue;
    for (const node of mark.gone) nodes[node].classList.add(now ? "leaving" : "gone");
    if (now) for (const node of mark.lit) nodes[node].classList.add("lit");
    else for (const edge of mark.cut) edges[edge].classList.add("gone");
    for (const { edge: number, forward, moved, weights } of mark.sent) {
      const edge = edges[number];
      const state = now && moved ? "lit" : "sent";
      if (now || weights.length) edge.removeAttribute("style");
      if (weights.length) charts.set(edge, weights);
      edge.classList.add(state);
      edge.style[forward ? "markerEnd" : "markerStart"] = `url(#${svg.id}-${state})`;
    }
  }
  for (const [edge, weights] of charts) chart(svg, edge, weights);
}

/**
 * Fits a picture to its frame, but keeps its text readable unless the whole is asked for.
 * @param {SVGSVGElement} svg
 * @param {HTMLElement} pane
 */
function fit(svg, pane) {
  const frame = find(".picture", HTMLElement, pane);
  const { width, height } = svg.viewBox.baseVal;
  const whole = Math.min((frame.offsetWidth - 2) / width, (frame.offsetHeight - 2) / height, innerWidth / 1800 + 0.9);
  const fonts = [...svg.querySelectorAll("text")].map((text) => Number(text.getAttribute("font-size")));
  const least = LEAST_TEXT / Math.min(...fonts);
  const scale = find("input", HTMLInputElement, pane).checked ? whole : Math.max(whole, least);
  find(".zoom", HTMLElement, pane).style.visibility = whole < least ? "" : "hidden";
  svg.style.width = `${width * scale}px`;
  svg.style.height = `${height * scale}px`;
  reveal(svg, frame);
}

/**
 * Scrolls to what is lit if it is out of view: to all of it, or failing that to its first part.
 * @param {SVGSVGElement} svg
 * @param {HTMLElement} frame
 */
function reveal(svg, frame) {
  const parts = [".leaving", ".lit:not(marker *)", ".node"].map((each) => [...svg.querySelectorAll(each)]);
  const boxes = (parts.find((each) => each.length) ?? []).map((part) => part.getBoundingClientRect());
  const outer = frame.getBoundingClientRect();
  const inView = boxes.filter(
    (box) => box.left >= outer.left && box.right <= outer.right && box.top >= outer.top && box.bottom <= outer.bottom,
  );
  if (inView.length === boxes.length) return;
  const [x, y] = [Math.min(...boxes.map((box) => box.left)), Math.min(...boxes.map((box) => box.top))];
  const [right, bottom] = [Math.max(...boxes.map((box) => box.right)), Math.max(...boxes.map((box) => box.bottom))];
  const fits = right - x <= outer.width && bottom - y <= outer.height;
  if (!fits && inView.length) return;
  const box = fits ? new DOMRect(x, y, right - x, bottom - y) : boxes[0];
  frame.scrollBy(box.x - outer.x + (box.width - outer.width) / 2, box.y - outer.y + (box.height - outer.height) / 2);
}

function draw() {
  const svg = find(`#${marks[current].picture}`, SVGSVGElement);
  const panes = [...document.querySelectorAll("aside")];
  for (const pane of panes) pane.hidden = !pane.contains(svg);
  paint(svg);
  fit(svg, find("aside:not([hidden])", HTMLElement));
}

/** @param {number} index */
function show(index) {
  current = Math.max(0, Math.min(index, marks.length - 1));
  for (const [i, section] of sections.entries()) section.hidden = i !== current;
  find("#position", HTMLElement).textContent = `${current + 1} / ${marks.length}`;
  find("#reset", HTMLButtonElement).disabled = current === 0;
  find("#previous", HTMLButtonElement).disabled = current === 0;
  find("#next", HTMLButtonElement).disabled = current === marks.length - 1;
  draw();
  find("#steps", HTMLElement).scrollTop = 0;
  scrollTo(0, 0);
  // A table too large for its box shows its figures, from the first that changed.
  for (const table of sections[current].querySelectorAll(".out > div")) {
    const top = /** @type {HTMLElement | null} */ (table.querySelector(".up, .down"))?.offsetTop ?? 0;
    table.scrollLeft = table.scrollWidth;
    if (top > table.clientHeight - 30) table.scrollTop = top - table.clientHeight / 3;
  }
  try {
    history.replaceState(null, "", `#${current + 1}`);
  } catch {
    // A notebook's frame has no address of its own.
  }
}

const showLinked = () => show((Number.parseInt(location.hash.slice(1), 10) || 1) - 1);

find("#reset", HTMLElement).onclick = () => show(0);
find("#previous", HTMLElement).onclick = () => show(current - 1);
find("#next", HTMLElement).onclick = () => show(current + 1);
addEventListener("change", draw);
addEventListener("resize", draw);
addEventListener("hashchange", showLinked);
addEventListener("keydown", (event) => {
  const move = { ArrowRight: 1, PageDown: 1, ArrowLeft: -1, PageUp: -1, Home: -Infinity, End: Infinity }[event.key];
  if (move && !event.altKey && !event.metaKey) {
    event.preventDefault();
    show(current + move);
  }
});
showLinked();
