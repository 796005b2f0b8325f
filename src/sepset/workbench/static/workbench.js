// The page of `sepset serve`: its panels, its header and its shortcuts.

import { Bench } from "sepset/bench.js";
import { CasesPanel } from "sepset/cases.js";
import { connectControls } from "sepset/controls.js";
import { byId, hint, html, isTyping, refill } from "sepset/dom.js";
import { EditPanel } from "sepset/editor.js";
import { explorePanel } from "sepset/explore.js";
import { offerFormats, offerModels, openFile, save } from "sepset/files.js";
import { complain } from "sepset/notices.js";
import { request } from "sepset/server.js";
import { StrategyPanel } from "sepset/strategy.js";
import { TimePanel } from "sepset/time.js";
import { UnderstandPanel } from "sepset/understand.js";

/** @param {Bench} bench */
function connectPanels(bench) {
  const { explorer, tabs } = bench;
  const explore = { name: "Explore", render: () => explorePanel(explorer) };
  const [edit, cases, understand] = [new EditPanel(bench), new CasesPanel(bench), new UnderstandPanel(bench)];
  const first = {
    network: [explore, understand],
    "factor graph": [explore, understand],
    diagram: [explore, new StrategyPanel(bench)],
    "dynamic network": [new TimePanel(bench), explore],
  };
  const empty = { name: "Explore", render: () => [hint("Press Open to choose a model.")] };
  let identity = 0;
  bench.addEventListener("version", () => {
    const { kind } = bench.state;
    const panels = kind ? [...first[kind], edit, cases] : [empty];
    if (identity === bench.state.identity && panels.every((panel, i) => panel === tabs.panels[i])) return;
    tabs.panels = panels;
    tabs.open(identity === bench.state.identity ? tabs.current?.name : undefined);
    identity = bench.state.identity;
    if (!kind) offerModels(bench);
  });
}

/** @param {Bench} bench */
function connectHeader(bench) {
  const step = (/** @type {"undo" | "redo"} */ way) => bench.state[way] && bench.change(way).catch(complain);
  const actions = {
    open: () => offerModels(bench),
    save: () => save(bench),
    download: () => offerFormats(bench),
    undo: () => step("undo"),
    redo: () => step("redo"),
  };
  for (const [id, act] of Object.entries(actions)) byId(id).addEventListener("click", act);
  bench.addEventListener("version", () => {
    const { name, kind, unsaved, has_file, undo, redo } = bench.state;
    document.title = name ? `${unsaved ? "• " : ""}${name} – sepset` : "sepset";
    refill(byId("name"), [name || "sepset", unsaved && html("small", {}, "not saved")]);
    byId("save").hidden = !has_file;
    byId("download").toggleAttribute("disabled", !kind);
    for (const [id, deed] of Object.entries({ undo, redo })) {
      byId(id).toggleAttribute("disabled", !deed);
      byId(id).title = deed ? `${byId(id).textContent}: ${deed}` : "";
    }
  });
  document.addEventListener("keydown", (event) => {
    const key = event.ctrlKey || event.metaKey ? event.key.toLowerCase() : "";
    if (key === "s" && bench.state.kind) {
      // What is being typed goes in first.
      if (event.target instanceof HTMLElement) event.target.blur();
      setTimeout(actions.save);
    } else if ((key === "z" || key === "y") && !isTyping(event)) step(key === "y" || event.shiftKey ? "redo" : "undo");
    else return;
    event.preventDefault();
  });
  document.addEventListener("dragover", (event) => event.preventDefault());
  document.addEventListener("drop", (event) => {
    const file = event.dataTransfer?.files[0];
    if (!file) return;
    event.preventDefault();
    openFile(bench, file);
  });
}

// Only the fragment differs when the address is pasted into a page that lacked the token.
window.addEventListener("hashchange", () => location.reload());
try {
  const bench = new Bench(await request("model"));
  connectControls(bench.explorer);
  connectPanels(bench);
  connectHeader(bench);
  bench.start();
} catch (error) {
  complain(error);
}
