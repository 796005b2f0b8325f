// Opening, learning, saving and downloading a model.

/** @import { Bench } from "sepset/bench.js" */
import { remarksOf } from "sepset/bench.js";
import { chooseFile, closeDialog, dialog, download } from "sepset/dialogs.js";
import { button, checkbox, choice, heading, hint, html, line, list } from "sepset/dom.js";
import { counted } from "sepset/figures.js";
import { Grid } from "sepset/grid.js";
import { complain, Job, notify, Refusal, reason } from "sepset/notices.js";
import { request, upload } from "sepset/server.js";
import { loadSheet } from "sepset/sheets.js";

/** @type {Record<string, string>} */
const EXAMPLES = {
  sprinkler: "Why is the grass wet?",
  asia: "A chest clinic",
  chain: "A Markov random field",
  oil: "Whether to test and drill",
  umbrella: "Rain from day to day",
};
const FORMATS = {
  json: "sepset, which keeps everything",
  xdsl: "GeNIe",
  dne: "Netica",
  net: "Hugin",
  bif: "bnlearn, pgmpy, pyAgrum",
  xmlbif: "Weka",
  dsc: "bnlearn",
  uai: "The UAI competitions",
  fg: "libDAI",
  html: "A page to click, for anyone",
  svg: "A picture",
};

const job = new Job();

/** @param {string} title @param {string} text @param {() => unknown} act */
const card = (title, text, act) =>
  html("button", { type: "button", onclick: act }, html("b", {}, title), html("small", {}, text));

/** @param {HTMLElement[]} children */
const cards = (children) => html("div", { class: "cards" }, ...children);

/** @param {Bench} bench @param {(signal: AbortSignal) => Promise<any>} work @param {() => unknown} back */
function opening(bench, work, back) {
  closeDialog();
  const failed = (/** @type {unknown} */ error) =>
    dialog(
      "That did not open",
      html("p", { class: "fault", role: "alert" }, reason(error)),
      line(button("Back", back)),
    );
  return job.run(work, (state) => bench.follow(state), failed);
}

/** @param {Bench} bench @param {File} file */
export const openFile = (bench, file) =>
  opening(
    bench,
    (signal) => upload("open", file, {}, signal),
    () => offerModels(bench),
  );

/** @param {Bench} bench */
export function offerModels(bench) {
  const start = (/** @type {string | null} */ example) =>
    opening(
      bench,
      () => request("new", { example }),
      () => offerModels(bench),
    );
  const learn = (/** @type {File} */ file) => loadSheet(file, { alone: "yes" }, (sheet) => offerColumns(bench, sheet));
  dialog(
    "Open a model",
    bench.state.unsaved && hint("The present model has unsaved edits. Undo will bring it back."),
    cards([
      card("Open a file", "From GeNIe, Netica, Hugin and others", () => chooseFile((file) => openFile(bench, file))),
      card("New network", "Draw it node by node", () => start(null).then(() => bench.tabs.open("Edit"))),
      card("Learn from a table", "CSV, Excel or Parquet", () => chooseFile(learn)),
    ]),
    heading("Examples"),
    cards(bench.state.examples.map((name) => card(name, EXAMPLES[name] ?? "", () => start(name)))),
  );
}

/** @param {Bench} bench @param {import("sepset/sheets.js").Sheet} sheet */
function offerColumns(bench, sheet) {
  const ignore = new Set(sheet.columns.map(({ name }) => name).filter((name) => !name));
  let bins = 0;
  const boxes = sheet.columns.map(({ name, distinct }) => {
    const remark =
      distinct === sheet.rows ? "every row differs; leave it out if it is an id" : counted(distinct, "value");
    const choose = (/** @type {boolean} */ isUsed) => (isUsed ? ignore.delete(name) : ignore.add(name));
    return checkbox(name || "(no name)", !ignore.has(name), choose, html("small", {}, remark));
  });
  const counts = [0, 2, 3, 4, 5, 6, 8, 10];
  const ways = counts.map((count) =>
    count ? `Cut measurements into ${count} intervals` : "Take measurements as Gaussian",
  );
  const work = (/** @type {AbortSignal} */ signal) =>
    request("cases/learn", { ignore: [...ignore], bins: bins || null }, signal);
  dialog(
    `Learn from ${sheet.name}`,
    hint(
      [`${counted(sheet.rows, "row")}.`, ...remarksOf(sheet), "Each column that is ticked becomes a variable."].join(
        " ",
      ),
    ),
    html("div", { class: "checks" }, ...boxes),
    line(
      choice("Measurements", ways, 0, (chosen) => {
        bins = counts[chosen];
      }),
      button("Learn", () => opening(bench, work, () => offerColumns(bench, sheet)), { class: "main" }),
    ),
  );
}

/** @param {Bench} bench */
export function offerFormats(bench) {
  const get = (/** @type {string} */ format) => {
    closeDialog();
    job.run((signal) => bench.ask("export", { format }, signal).finally(() => bench.change("model")), download);
  };
  const listed = Object.entries(FORMATS).map(([format, text]) => card(`.${format}`, text, () => get(format)));
  dialog("Download as", cards(listed));
}

/** @param {Bench} bench */
export async function save(bench, acceptLosses = false) {
  if (!bench.state.has_file) return offerFormats(bench);
  closeDialog();
  const copy = () => offerFormats(bench);
  try {
    const { saved, losses, name } = await bench.change("save", () => ({ accept_losses: acceptLosses }));
    const waiting = Grid.waiting(bench).map(({ title }) => title);
    const but = waiting.length ? `, without the rows of ${waiting.join(", ")} that are not in the model yet` : "";
    if (saved) return notify(`Saved ${name}${but}.`, { brief: !but });
    dialog(
      "Saving would lose something",
      list(remarksOf({ remarks: losses }).map((text) => [html("span", {}, text)])),
      line(
        button("Download a copy", copy, { class: "main" }),
        button("Save all the same", () => save(bench, true)),
      ),
    );
  } catch (error) {
    if (error instanceof Refusal) notify(reason(error), { fault: true, action: ["Download a copy", copy] });
    else complain(error);
  }
}
