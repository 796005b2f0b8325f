// A node's numbers as a grid, which takes typing and a paste from a spreadsheet.

/** @import { Bench } from "sepset/bench.js" */
/** @import { Child } from "sepset/dom.js" */
/** @import { Label } from "sepset/types.js" */
import { button, hint, html, isRefilling, line } from "sepset/dom.js";
import { Refusal, reason, sentence } from "sepset/notices.js";
import { recall, remember } from "sepset/storage.js";

/**
 * @typedef {object} NodeFacts
 * @property {string} kind
 * @property {[Label, number][]} parents Each with its lag.
 * @property {number[]} steps At which each of the variable's nodes takes over.
 * @property {number} since
 * @property {string[] | null} edges
 * @property {string[]} heads
 * @property {string[]} columns
 * @property {boolean} sums_to_one
 * @property {number} n_rows
 * @property {number} first_row
 * @property {string[][]} keys
 * @property {number[][]} rows
 */

/** @typedef {Record<string, Record<string, string>>} Typed By row and column: what the model has not taken yet. */

const ROWS_A_PAGE = 100;

export class Grid {
  /** @type {Map<number, string>} */
  #faults = new Map();
  #fault = "";

  /**
   * @param {Bench} bench @param {Label} variable @param {NodeFacts} facts
   * @param {(firstRow: number) => unknown} turnTo
   */
  constructor(bench, variable, facts, turnTo) {
    this.bench = bench;
    this.variable = variable;
    this.facts = facts;
    this.turnTo = turnTo;
    // Typed cells belong to a grid of this very shape.
    this.key = JSON.stringify([variable, facts.since, facts.heads, facts.columns, facts.n_rows]);
  }

  /** @returns {{identity: number, grids: Record<string, {typed: Typed, faults: [number, string][]}>}} */
  get #kept() {
    const { identity } = this.bench.state;
    Grid.#store ??= recall("grids");
    if (Grid.#store?.identity !== identity) Grid.#store = { identity, grids: {} };
    return Grid.#store;
  }

  /** @type {any} */
  static #store;

  /** The variables that have rows which were typed, but are not in the model. @param {Bench} bench */
  static waiting({ state }) {
    const { identity, grids } = Grid.#store ?? recall("grids") ?? {};
    const keys = Object.keys(identity === state.identity ? grids : {}).filter(
      (key) => Object.keys(grids[key].typed).length,
    );
    return state.variables.filter(({ name }) => keys.some((key) => JSON.parse(key)[0] === name));
  }

  get #own() {
    this.#kept.grids[this.key] ??= { typed: {}, faults: [] };
    return this.#kept.grids[this.key];
  }

  /** @param {number} row @param {number} column @param {string} text */
  #type(row, column, text) {
    this.#own.typed[row] = { ...this.#own.typed[row], [column]: text };
  }

  #keep() {
    remember("grids", this.#kept);
  }

  /** Sends the typed rows. Those that are sound go in, and each other stays as typed, with its reason. */
  async #apply(rows = Object.keys(this.#own.typed).map(Number), rescale = false) {
    const own = this.#own;
    const sent = new Map(rows.map((row) => [row, own.typed[row]]));
    const cells = [...sent].flatMap(([row, typed]) =>
      Object.entries(typed).map(([column, text]) => [row, Number(column), text]),
    );
    const edit = { edit: "set_numbers", variable: this.variable, since: this.facts.since, cells, rescale };
    if (!cells.length) return;
    this.#fault = "";
    own.faults = own.faults.filter(([row]) => !sent.has(row));
    try {
      await this.bench.edit([edit], this.facts.kind === "deterministic");
      for (const [row, typed] of sent) if (own.typed[row] === typed) delete own.typed[row];
    } catch (error) {
      /** @type {[number, string][]} */
      const faults = (error instanceof Refusal && error.facts.rows) || [];
      own.faults = [...new Map([...own.faults, ...faults])];
      if (faults.length)
        await this.#apply(
          rows.filter((row) => !faults.some(([bad]) => bad === row)),
          rescale,
        );
      else this.#fault = reason(error);
      this.bench.tabs.render();
    }
    this.#keep();
  }

  /** @param {ClipboardEvent} event @param {number} row @param {number} column */
  #paste(event, row, column) {
    const text = (event.clipboardData?.getData("text/plain") ?? "").replace(/(\r?\n)+$/, "");
    if (!/[\t\n]/.test(text)) return;
    event.preventDefault();
    const block = text.split(/\r?\n/).map((each) => each.split("\t"));
    const width = block.reduce((most, cells) => Math.max(most, cells.length), 0);
    const [down, across] = [this.facts.n_rows - row, this.facts.columns.length - column];
    if (block.length > down || width > across) {
      this.#fault = `That is ${block.length} by ${width} cells, and from here there is room for ${down} by ${across}. Copy the numbers alone, with a row for each row here.`;
    } else {
      for (const [i, cells] of block.entries())
        for (const [j, cell] of cells.entries()) this.#type(row + i, column + j, cell);
      if (event.target instanceof HTMLInputElement) event.target.value = event.target.defaultValue;
      this.#apply();
    }
    this.bench.tabs.render();
  }

  /** @param {number} row @param {number} column @param {number} value @param {string} label */
  #cell(row, column, value, label) {
    const typed = this.#own.typed[row]?.[column];
    let isChanged = false;
    /** @type {HTMLInputElement} */
    const input = html("input", {
      value: typed ?? `${Number(value.toPrecision(12))}`,
      class: typed !== undefined && "typed",
      "aria-label": label,
      "aria-invalid": this.#faults.has(row) && "true",
      "data-key": `cell ${row} ${column}`,
      size: 6,
      autocomplete: "off",
      onfocus: () => isRefilling || input.select(),
      onpaste: (event) => this.#paste(event, row, column),
      oninput: () => {
        isChanged = true;
        this.#type(row, column, input.value);
        this.#keep();
      },
      onblur: () => !isRefilling && (isChanged || typed !== undefined) && setTimeout(() => this.#apply()),
      onkeydown: (/** @type {KeyboardEvent} */ { key }) => {
        const by = key === "ArrowUp" ? -1 : key === "ArrowDown" || key === "Enter" ? 1 : 0;
        const next = by ? input.closest("table")?.querySelector(`[data-key="cell ${row + by} ${column}"]`) : null;
        if (next instanceof HTMLElement) next.focus();
        else if (key === "Enter") this.#apply();
      },
    });
    return html("td", {}, input);
  }

  /** @returns {Child[]} */
  render() {
    const { heads, columns, keys, rows, n_rows, first_row, sums_to_one } = this.facts;
    if (!columns.length) return [];
    this.#faults = new Map(this.#own.faults);
    const body = rows.flatMap((values, i) => {
      const [row, fault] = [first_row + i, this.#faults.get(first_row + i)];
      const cells = values.map((value, j) => this.#cell(row, j, value, [columns[j], ...keys[i]].join(", ")));
      const labels = keys[i].map((text) => html("th", { scope: "row" }, text));
      const remark = html(
        "td",
        { colspan: heads.length + columns.length, role: "alert" },
        `⚠ ${sentence(fault ?? "")}`,
      );
      return [
        html("tr", { class: fault && "fault" }, ...labels, ...cells),
        fault && html("tr", { class: "fault" }, remark),
      ];
    });
    const head = html(
      "tr",
      {},
      ...[...heads, ...columns].map((text, j) =>
        html("th", { scope: "col", class: j >= heads.length && "number" }, text),
      ),
    );
    const bad = [...this.#faults.keys()];
    const discard = () => {
      Object.assign(this.#own, { typed: {}, faults: [] });
      this.#keep();
      this.bench.tabs.render();
    };
    const end = first_row + rows.length;
    return [
      this.#fault && html("p", { class: "fault", role: "alert" }, this.#fault),
      html(
        "div",
        { class: "scroll" },
        html("table", { class: "sheet" }, html("thead", {}, head), html("tbody", {}, ...body)),
      ),
      bad.length > 0 &&
        line(
          `Not in the model yet: row ${bad
            .slice(0, 8)
            .map((row) => row + 1)
            .join(", ")}${bad.length > 8 ? "…" : ""}.`,
          sums_to_one && button("Rescale to 1", () => this.#apply(bad, true)),
          button("Discard", discard),
        ),
      n_rows > rows.length &&
        line(
          button("‹", () => this.turnTo(first_row - ROWS_A_PAGE), {
            disabled: !first_row,
            "aria-label": "Earlier rows",
          }),
          `Rows ${first_row + 1} to ${end} of ${n_rows}`,
          button("›", () => this.turnTo(end), { disabled: end >= n_rows, "aria-label": "Later rows" }),
        ),
      hint("Type numbers or percentages, or paste a block from a spreadsheet."),
    ];
  }
}
