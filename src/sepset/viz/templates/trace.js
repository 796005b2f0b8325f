const byId = (id) => document.getElementById(id);
const sections = document.querySelectorAll("#steps section"), frame = byId("picture");
let current = 0;

// Fits the picture to its frame, but keeps text readable: a large one scrolls to what is lit.
function fit(svg) {
  const { width, height } = svg.viewBox.baseVal;
  const whole = Math.min((frame.offsetWidth - 32) / width, (frame.offsetHeight - 32) / height);
  const scale = Math.min(Math.max(whole, 0.5), innerWidth / 700 + 0.7);
  svg.style.width = `${width * scale}px`;
  svg.style.height = `${height * scale}px`;
  const lit = svg.querySelector(".leaving") ?? svg.querySelector(".node.lit") ?? svg.querySelector(".node");
  if (lit) {
    const box = lit.getBoundingClientRect(), outer = frame.getBoundingClientRect();
    frame.scrollBy(box.x + box.width / 2 - outer.x - outer.width / 2, box.y + box.height / 2 - outer.y - outer.height / 2);
  }
}

function show(index) {
  current = Math.max(0, Math.min(index, marks.length - 1));
  const view = marks[current].view, svg = byId(view);
  const nodes = svg.querySelectorAll(".node"), edges = svg.querySelectorAll(".edge");
  sections.forEach((section, i) => (section.hidden = i !== current));
  frame.querySelectorAll("svg").forEach((each) => each.classList.toggle("shown", each === svg));
  for (const element of [...nodes, ...edges]) {
    element.classList.remove("lit", "gone", "leaving", "sent", "later");
    element.style.markerStart = element.style.markerEnd = "";
  }
  marks.forEach((mark, i) => {
    if (mark.view !== view) return;
    const now = i === current, state = now ? "lit" : "sent";
    if (i >= current) mark.added.forEach((edge) => edges[edge].classList.add(now ? "lit" : "later"));
    if (i > current) return;
    if (now) mark.lit.forEach((node) => nodes[node].classList.add("lit"));
    for (const node of mark.gone) {
      nodes[node].classList.add(now ? "leaving" : "gone");
      if (!now) ends[view].forEach((pair, edge) => pair.includes(node) && edges[edge].classList.add("gone"));
    }
    for (const [edge, forward] of mark.sent) {
      edges[edge].classList.add(state);
      if (now) edges[edge].style.markerStart = edges[edge].style.markerEnd = "";
      edges[edge].style[forward ? "markerEnd" : "markerStart"] = `url(#${view}-${state})`;
    }
  });
  byId("position").textContent = `${current + 1} / ${marks.length}`;
  byId("reset").disabled = byId("previous").disabled = current === 0;
  byId("next").disabled = current === marks.length - 1;
  byId("steps").scrollTop = 0;
  fit(svg);
}

byId("reset").onclick = () => show(0);
byId("previous").onclick = () => show(current - 1);
byId("next").onclick = () => show(current + 1);
addEventListener("resize", () => show(current));
addEventListener("keydown", (event) => {
  const moves = { ArrowRight: 1, PageDown: 1, ArrowLeft: -1, PageUp: -1, Home: -Infinity, End: Infinity };
  if (event.key in moves && !event.altKey && !event.metaKey) {
    event.preventDefault();
    show(current + moves[event.key]);
  }
});
// An address that ends in #12 opens at that step.
const showLinked = () => show((parseInt(location.hash.slice(1)) || 1) - 1);
addEventListener("hashchange", showLinked);
showLinked();
