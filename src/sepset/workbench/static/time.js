// The panel of a dynamic network: each variable's curves over the steps.

/** @import { Bench } from "sepset/bench.js" */
/** @import { Child } from "sepset/dom.js" */
import { checkbox, field, hint, html, line, svg } from "sepset/dom.js";
import { linkTo } from "sepset/explore.js";
import { rounded } from "sepset/figures.js";
import { notify } from "sepset/notices.js";

export const MOST_STEPS = 1000;
const [LEFT, WIDTH, TOP, HEIGHT] = [40, 272, 8, 64];
const [MOST_CHARTS, PENS] = [24, 6];

export class TimePanel {
  name = "Time";

  /** @param {Bench} bench */
  constructor(bench) {
    this.bench = bench;
  }

  /** @param {number} step */
  #goTo(step) {
    const { explorer, time, tabs } = this.bench;
    Object.assign(explorer, { step: Math.max(0, Math.min(time.steps - 1, step)), before: undefined });
    explorer.paint();
    tabs.render();
  }

  /** @param {string} text */
  #setSteps(text) {
    const { explorer, time } = this.bench;
    const [steps, needed] = [
      Number(text),
      1 + explorer.findings.reduce((last, own) => Math.max(last, own.step ?? 0), 0),
    ];
    if (!(Number.isInteger(steps) && steps >= needed && steps <= MOST_STEPS)) {
      return notify(`The steps must be from ${needed} to ${MOST_STEPS}${needed > 1 ? ", to hold the findings" : ""}.`, {
        fault: true,
      });
    }
    time.steps = steps;
    explorer.step = Math.min(explorer.step, steps - 1);
    explorer.setFindings(explorer.findings);
  }

  /** @param {number} v @param {number[][]} series @returns {Child[]} */
  #chart(v, series) {
    const { explorer } = this.bench;
    const [own, last] = [explorer.model.variables[v], series[0].length - 1];
    const band =
      own.kind === "gaussian" ? [-2, 2].map((sds) => series[0].map((mean, t) => mean + sds * series[1][t])) : [];
    const [low, high] = band.length ? [Math.min(...band[0]), Math.max(...band[1])] : [0, 1];
    const x = (/** @type {number} */ step) => LEFT + (WIDTH * step) / (last || 1);
    const points = (/** @type {number[]} */ values) =>
      values.map((y, t) => `${x(t)},${TOP + HEIGHT * (1 - (y - low) / (high - low || 1))}`);
    // Of two states one curve says all, and of many, the likeliest are drawn.
    const peaks = series.map((values) => Math.max(...values));
    const drawn =
      band.length || series.length === 2
        ? [0]
        : [...series.keys()]
            .sort((a, b) => peaks[b] - peaks[a])
            .slice(0, PENS)
            .sort((a, b) => a - b);
    const text = (/** @type {number} */ x, /** @type {number} */ y, /** @type {string} */ words) =>
      svg("text", { x, y, "text-anchor": "end" }, words);
    const onclick = (/** @type {MouseEvent} */ event) => {
      const { left, width } = chart.getBoundingClientRect();
      this.#goTo(Math.round((((event.clientX - left) * (320 / width) - LEFT) / WIDTH) * last));
    };
    const chart = svg(
      "svg",
      { class: "chart", viewBox: "0 0 320 92", role: "img", "aria-label": `${own.title} over time`, onclick },
      svg("rect", { class: "axis", x: LEFT, y: TOP, width: WIDTH, height: HEIGHT }),
      band.length > 0 &&
        svg("polygon", { class: "band", points: [...points(band[0]), ...points(band[1]).reverse()].join(" ") }),
      svg("path", { class: "now", d: `M${x(explorer.step)},${TOP - 4} v${HEIGHT + 8}` }),
      ...drawn.map((k, pen) => svg("polyline", { class: `curve pen${pen}`, points: points(series[k]).join(" ") })),
      ...explorer.findings
        .filter((each) => each.variable === v)
        .map(({ step = 0 }) => svg("path", { class: "seen", d: `M${x(step)},${TOP + HEIGHT + 1} l3,6 h-6 z` })),
      text(LEFT - 4, TOP + 4, band.length ? rounded(high, 3) : "100%"),
      text(LEFT - 4, TOP + HEIGHT + 2, band.length ? rounded(low, 3) : "0%"),
      text(LEFT + 3, 89, "0"),
      text(LEFT + WIDTH + 4, 89, `step ${last}`),
    );
    const key = drawn.map((k, pen) =>
      html(
        "small",
        {},
        svg("svg", { width: 24, height: 8 }, svg("path", { class: `curve pen${pen}`, d: "M0,4 h20" })),
        band.length ? "mean, ± 2 sd" : own.state_titles[k],
      ),
    );
    return [line(linkTo(explorer, v), ...key), chart];
  }

  render() {
    const { explorer, time } = this.bench;
    const series = explorer.answer?.series ?? [];
    const order = [...series.keys()].sort((a, b) => Number(b === explorer.selected) - Number(a === explorer.selected));
    const smooth = (/** @type {boolean} */ isOn) => {
      time.smooth = isOn;
      explorer.setFindings(explorer.findings);
    };
    const slider = html("input", {
      type: "range",
      min: 0,
      max: time.steps - 1,
      value: explorer.step,
      "aria-label": "Step",
      "data-key": "step",
    });
    // Rendering the panel would end a drag of the slider, so that waits until it is let go.
    slider.addEventListener("input", () => {
      Object.assign(explorer, { step: slider.valueAsNumber, before: undefined });
      explorer.paint();
    });
    slider.addEventListener("change", () => this.#goTo(slider.valueAsNumber));
    return [
      line(
        `Step ${explorer.step}`,
        slider,
        "of",
        field("Steps", `${time.steps}`, (text) => this.#setSteps(text), {
          inputmode: "numeric",
          size: 3,
          class: "short",
        }),
      ),
      line(checkbox("Use later findings too", time.smooth, smooth)),
      hint("A click in the graph is a finding at that step, marked ▴ below."),
      ...order.slice(0, MOST_CHARTS).flatMap((v) => this.#chart(v, series[v])),
      order.length > MOST_CHARTS && hint("Select any other variable to see its curves."),
    ];
  }
}
