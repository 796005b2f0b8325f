// Sending a sheet of cases to the server.

import { closeDialog, dialog } from "sepset/dialogs.js";
import { field, html, line } from "sepset/dom.js";
import { Job, reason } from "sepset/notices.js";
import { upload } from "sepset/server.js";

/** @typedef {{name: string | null, rows: number, columns: {name: string, distinct: number}[], remarks?: string[]}} Sheet */

const job = new Job();

/** @param {File} file @param {Record<string, string>} options @param {(sheet: Sheet) => unknown} done */
export function loadSheet(file, options, done) {
  closeDialog();
  // The library never guesses between two readings, and names the option that settles it.
  const option = (/** @type {string} */ name, /** @type {string} */ placeholder) =>
    field(name, options[name] ?? "", (text) => loadSheet(file, { ...options, [name]: text }, done), { placeholder });
  const failed = (/** @type {unknown} */ error) =>
    dialog(
      `${file.name} could not be read`,
      html("p", { class: "fault", role: "alert" }, reason(error)),
      line(option("sheet", "Sheet's name"), option("header", "Header's line"), option("separator", "Separator")),
    );
  job.run((signal) => upload("cases/load", file, options, signal), done, failed);
}
