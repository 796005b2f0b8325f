// The panel of the selected variable, the findings, and what they changed.

/** @import { Child } from "sepset/dom.js" */
/** @import { Explorer } from "sepset/explorer.js" */
import { button, field, figure, heading, hint, html, icon, line, list, meter } from "sepset/dom.js";
import { percent, rounded } from "sepset/figures.js";
import { inWords, isEmpty } from "sepset/findings.js";

const MOST_CHANGES = 6;
const MOST_LISTED = 200;

/** A button that shows a variable in the graph. @param {Explorer} explorer @param {number} variable */
export const linkTo = (explorer, variable, text = explorer.model.variables[variable].title) =>
  button(text, () => explorer.reveal(variable), { class: "link" });

/** @param {Explorer} explorer @returns {Child[]} */
export function explorePanel(explorer) {
  const { selected, answer } = explorer;
  return [
    ...(selected === undefined ? [] : variableSection(explorer, selected)),
    ...findingsSection(explorer),
    ...(answer?.summary ?? []).map((text) => hint(text)),
    ...changesSection(explorer),
    keysSection(explorer),
  ];
}

/** @param {Explorer} explorer @param {number} v @param {number} k */
function stateRow(explorer, v, k) {
  const [title, { states }] = [explorer.model.variables[v].state_titles[k], explorer.findingOn(v)];
  const belief = explorer.answer?.at(v, explorer.step);
  const [p, isOut] = [belief?.probabilities?.[k], (states?.length ?? 0) > 1 && !states?.includes(k)];
  const chooser = button("", () => explorer.choose(v, k, false), {
    class: isOut ? "choice out" : "choice",
    "aria-pressed": `${states?.length === 1 && states[0] === k}`,
    "data-key": `state ${k}`,
    title: p === undefined ? undefined : rounded(p, 6),
  });
  const text = belief?.utilities ? rounded(belief.utilities[k]) : p === undefined ? "" : percent(p);
  chooser.append(html("span", {}, title), meter(p ?? 0), figure(text));
  const ruler = icon(isOut ? "↺" : "⊘", `${isOut ? "Allow" : "Rule out"} ${title}`, () => explorer.choose(v, k, true));
  ruler.dataset.key = `rule ${k}`;
  return [chooser, !explorer.isDynamic && ruler];
}

/** @param {Explorer} explorer @param {number} v @returns {Child[]} */
function variableSection(explorer, v) {
  const { model, engine, isDynamic } = explorer;
  const [own, finding, belief] = [model.variables[v], explorer.findingOn(v), explorer.answer?.at(v, explorer.step)];
  const { variable, step, forced } = finding;
  const typed = (/** @type {string} */ value) => explorer.observe({ variable, step, forced, value });
  const placeholder = `A number${own.notes.unit ? `, in ${own.notes.unit}` : ""}`;
  const intervene = () =>
    explorer.observe({ ...finding, forced: !forced, step: forced && isDynamic ? explorer.step : undefined });
  const canForce = engine.isServer && (model.kind === "network" || isDynamic);
  const isOneValue = finding.states?.length === 1 || finding.value !== undefined;
  return [
    html("h2", {}, own.title + (isDynamic && !own.static ? `, step ${explorer.step}` : "")),
    own.title !== `${own.name}` && html("small", {}, `${own.name}`),
    own.notes.text && hint(own.notes.text),
    belief?.utilities && hint("Each option's expected utility. Click one to take it."),
    belief?.caption && html("p", {}, belief.caption),
    belief?.utility !== undefined && html("p", {}, `Expected: ${rounded(belief.utility, 6)}`),
    list(own.states.map((_, k) => stateRow(explorer, v, k))),
    own.numeric && engine.isServer && line(field("Value", `${finding.value ?? ""}`, typed, { placeholder })),
    engine.isServer &&
      line(
        canForce &&
          button("Intervene", intervene, {
            "aria-pressed": `${forced === true}`,
            disabled: !isOneValue,
            title: "Make the finding an action, which says nothing about its causes",
          }),
        button("Fold", () => explorer.fold(v), { title: "Fold or unfold its node (F)" }),
        button("Neighbours", () => explorer.drawAround(v), { title: "Draw only its Markov blanket" }),
      ),
  ];
}

/** @param {Explorer} explorer @returns {Child[]} */
function findingsSection(explorer) {
  const { model, clashing } = explorer;
  const findings = explorer.findings.filter((own) => !isEmpty(own));
  const rows = findings.slice(-MOST_LISTED).map((own) => {
    const words = inWords(own, model.variables[own.variable]);
    const withdraw = () => explorer.setFindings(findings.filter((other) => other !== own));
    const clash = clashing.includes(own) && "⚠ clashes";
    return html(
      "li",
      { class: clash && "clash" },
      linkTo(explorer, own.variable, words),
      clash,
      icon("✕", `Withdraw ${words}`, withdraw),
    );
  });
  if (!rows.length) {
    return [
      heading("Findings"),
      hint("None yet. Click a state to observe it, and again to withdraw it. Click a name for more."),
      model.variables.length > MOST_LISTED &&
        explorer.engine.isServer &&
        hint("In a model this large, find a variable by its name, and then draw its neighbours."),
    ];
  }
  return [
    heading("Findings"),
    findings.length > rows.length && hint(`The last ${rows.length} of ${findings.length}.`),
    html("ul", { class: "list" }, ...rows),
    line(button("Withdraw all", () => explorer.setFindings([]))),
  ];
}

/** @param {Explorer} explorer @returns {Child[]} */
function changesSection(explorer) {
  const { answer, before, step } = explorer;
  const changes = explorer.model.variables.flatMap((_, v) => {
    const [now, was] = [answer?.at(v, step)?.probabilities, before?.at(v, step)?.probabilities];
    if (!now || !was || !isEmpty(explorer.findingOn(v))) return [];
    const gains = Array.from(now, (p, k) => p - was[k]);
    const k = gains.indexOf(Math.max(...gains));
    return gains[k] >= 0.005 ? [{ v, k, now: now[k], was: was[k] }] : [];
  });
  const rows = changes
    .toSorted((a, b) => b.now - b.was - (a.now - a.was))
    .slice(0, MOST_CHANGES)
    .map(({ v, k, now, was }) => {
      const { title, state_titles } = explorer.model.variables[v];
      return [linkTo(explorer, v, `${title} = ${state_titles[k]}`), figure(`${percent(was)} → ${percent(now)}`)];
    });
  return rows.length ? [heading("Changed most"), list(rows)] : [];
}

/** It is made once, so that it stays open. @type {HTMLElement | undefined} */
let keys;

/** @param {Explorer} explorer */
function keysSection({ engine }) {
  const rows = [
    ["▴ ▾ and a tick", "How a bar has just moved"],
    ["Shift+click", "Rule a state out"],
    ["Drag, wheel", "Pan and zoom; or + − 0"],
    ["/", "Find a variable"],
    ["Esc", "Go to the graph"],
    ["Arrows", "Go from node to node"],
    ["1 to 9", "Observe that state; with Shift, rule it out"],
    ["Enter", "Go to this panel"],
    ...(engine.isServer ? [["F, double-click", "Fold or unfold a node"]] : []),
  ];
  keys ??= html(
    "details",
    {},
    html("summary", {}, "Keys and marks"),
    list(rows.map(([key, use]) => [html("span", {}, use), html("kbd", {}, key)])),
  );
  return keys;
}
