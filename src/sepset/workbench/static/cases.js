// The panel that steps through a sheet's rows as findings, and downloads their scores.

/** @import { Bench } from "sepset/bench.js" */
/** @import { Sheet } from "sepset/sheets.js" */
/** @import { Finding } from "sepset/types.js" */
import { remarksOf } from "sepset/bench.js";
import { chooseFile, download } from "sepset/dialogs.js";
import { button, checkbox, field, figure, heading, hint, html, line, list } from "sepset/dom.js";
import { linkTo } from "sepset/explore.js";
import { counted, percent } from "sepset/figures.js";
import { complain, Job, notify, reason } from "sepset/notices.js";
import { request } from "sepset/server.js";
import { loadSheet } from "sepset/sheets.js";
import { MOST_STEPS } from "sepset/time.js";

/** @typedef {{findings: Finding[], other: [string, unknown][], problems: string[]}} Row */

export class CasesPanel {
  name = "Cases";
  /** @type {Sheet | undefined} */
  #sheet;
  /** The row that was last made the findings. @type {Row | undefined} */
  #row;
  #at = -1;
  #fault = "";
  /** @type {string[]} */
  #used = [];
  /** The names of the variables to score, whose own cells are no findings. @type {Set<unknown>} */
  #targets = new Set();
  /** @type {Set<string>} */
  #ignored = new Set();
  #reading = new Job();
  #scoring = new Job();

  /** @param {Bench} bench */
  constructor(bench) {
    this.bench = bench;
    let { revision } = bench.state;
    bench.addEventListener("version", () => {
      if (revision === bench.state.revision) return;
      revision = bench.state.revision;
      this.#row = undefined;
      this.#targets = this.#targets.intersection(new Set(bench.state.variables.map((own) => own.name)));
    });
  }

  /** The server keeps the sheet, also one that was loaded to learn from. @param {string} event */
  async update(event) {
    if (event !== "open") return;
    /** @type {Sheet | undefined} */
    const sheet = await request("cases/columns").catch(complain);
    if (sheet?.name && (sheet.name !== this.#sheet?.name || sheet.rows !== this.#sheet.rows)) this.#take(sheet);
  }

  /** @param {Sheet} sheet */
  #take(sheet) {
    this.#sheet = sheet;
    this.#row = undefined;
    this.#at = -1;
    this.#fault = "";
    this.#used = [];
    this.#ignored.clear();
    this.bench.tabs.render();
  }

  #isTarget = (/** @type {number} */ variable) => this.#targets.has(this.bench.nameOf(variable));

  /** For a dynamic network the rows are steps, and all of them become findings. @param {number} at */
  #show(at) {
    const { bench } = this;
    const { explorer } = bench;
    const rows = this.#sheet?.rows ?? 0;
    this.#at = explorer.isDynamic ? 0 : Math.max(0, Math.min(rows - 1, Math.round(at) || 0));
    const fields = { first: this.#at, count: explorer.isDynamic ? MOST_STEPS : 1, ignore: [...this.#ignored] };
    const done = (/** @type {{rows: Row[], used: string[]}} */ found) => {
      this.#fault = "";
      this.#used = found.used;
      this.#row = { ...found.rows[0], problems: found.rows.flatMap((row) => row.problems).slice(0, 5) };
      if (!explorer.isDynamic)
        return explorer.setFindings(this.#row.findings.filter((own) => !this.#isTarget(own.variable)));
      if (rows > found.rows.length) notify(`These are the first ${found.rows.length} steps. The scores are for all.`);
      bench.time.steps = found.rows.length;
      explorer.step = 0;
      return explorer.setFindings(found.rows.flatMap((row, step) => row.findings.map((own) => ({ ...own, step }))));
    };
    const failed = (/** @type {unknown} */ error) => {
      this.#fault = reason(error);
      bench.tabs.render();
    };
    this.#reading.run((signal) => bench.ask("cases/rows", fields, signal), done, failed);
  }

  #score() {
    const fields = { targets: [...this.#targets], ignore: [...this.#ignored] };
    this.#scoring.run((signal) => this.bench.ask("cases/scores", fields, signal), download);
  }

  /** @template T @param {Set<T>} set @param {T} item @param {boolean} isIn */
  #put(set, item, isIn) {
    if (isIn) set.add(item);
    else set.delete(item);
    if (this.#at >= 0) this.#show(this.#at);
    else this.bench.tabs.render();
  }

  /** What the model says of each target, beside what the sheet does. */
  #predictions() {
    const { answer, model, step } = this.bench.explorer;
    return [...model.variables.entries()]
      .filter(([v]) => this.#isTarget(v))
      .map(([v, own]) => {
        const [belief, actual] = [answer?.at(v, step), this.#row?.findings.find((each) => each.variable === v)];
        const shares = Array.from(belief?.probabilities ?? []);
        const k = shares.indexOf(Math.max(...shares));
        const cell =
          actual && html("small", {}, `(the sheet has ${actual.value ?? own.state_titles[actual.states?.[0] ?? 0]})`);
        return [
          linkTo(this.bench.explorer, v),
          figure(k < 0 ? (belief?.caption ?? "") : `${own.state_titles[k]} ${percent(shares[k])}`),
          cell,
        ];
      });
  }

  #stepper() {
    const [at, rows] = [this.#at, this.#sheet?.rows ?? 0];
    if (this.bench.explorer.isDynamic) return line(button("Take the rows as steps", () => this.#show(0)));
    return line(
      button("‹ Previous", () => this.#show(at - 1), { disabled: at <= 0 }),
      field("Row", at < 0 ? "" : `${at + 1}`, (text) => this.#show(Number(text) - 1), {
        inputmode: "numeric",
        placeholder: "Row",
      }),
      button("Next ›", () => this.#show(at + 1), { disabled: at >= rows - 1, class: "main" }),
    );
  }

  render() {
    const [sheet, row, { variables, kind }] = [this.#sheet, this.#row, this.bench.state];
    const loaded = (/** @type {Sheet} */ found) => {
      this.#take(found);
      if (found.rows) this.#show(0);
    };
    const load = button("Load a sheet", () => chooseFile((file) => loadSheet(file, {}, loaded)), {
      class: !sheet && "main",
    });
    if (!sheet)
      return [
        hint("Step through the rows of a CSV, Excel, Parquet or Netica file as findings, and score them all."),
        line(load),
      ];
    const targets = variables.map(({ name, title }) =>
      checkbox(title, this.#targets.has(name), (isIn) => this.#put(this.#targets, name, isIn)),
    );
    const columns = sheet.columns.map(({ name }) => {
      const remark = row && !this.#used.includes(name) && html("small", {}, "no finding");
      return checkbox(
        name || "(no name)",
        !this.#ignored.has(name),
        (isRead) => this.#put(this.#ignored, name, !isRead),
        remark,
      );
    });
    for (const [i, label] of columns.entries()) label.querySelector("input")?.setAttribute("data-key", `column ${i}`);
    const faults = [this.#fault, ...(row?.problems ?? []).map((text) => `Left out: ${text}.`)].filter(Boolean);
    return [
      html("h2", {}, sheet.name),
      hint([`${counted(sheet.rows, "row")}.`, ...remarksOf(sheet)].join(" ")),
      this.#stepper(),
      ...faults.map((text) => html("p", { class: "fault", role: "alert" }, text)),
      list((row?.other ?? []).map(([name, cell]) => [html("small", {}, name), html("span", {}, `${cell ?? ""}`)])),
      list(this.#predictions()),
      ...(kind === "diagram"
        ? []
        : [
            heading("Variables to score"),
            html("div", { class: "checks" }, ...targets),
            line(button("Download the scores", () => this.#score(), { disabled: !this.#targets.size })),
          ]),
      heading("Columns to read"),
      html("div", { class: "checks" }, ...columns),
      line(load),
    ];
  }
}
