// The page of `sepset draw`, which runs the exported program in place of asking a server.

/** @import { Drawing, Engine, Finding, Outline } from "sepset/types.js" */
import { connectControls } from "sepset/controls.js";
import { byId } from "sepset/dom.js";
import { explorePanel } from "sepset/explore.js";
import { Explorer } from "sepset/explorer.js";
import { chance } from "sepset/figures.js";
import { Refusal } from "sepset/notices.js";
import { clashing, prepare } from "sepset/program.js";
import { Tabs } from "sepset/tabs.js";

/** @type {{model: Outline, drawings: Drawing[], program: Parameters<typeof prepare>[0], findings: Finding[]}} */
const { model, drawings, program, findings } = JSON.parse(byId("content").textContent);
const run = prepare(program);
const logTotal = model.kind === "network" ? 0 : run([]).logZ;

/** @type {Engine} */
const engine = {
  isServer: false,
  async answer(findings) {
    /** @type {(number[] | null)[]} */
    const weights = model.variables.map(() => null);
    for (const own of findings) {
      weights[own.variable] =
        own.weights ?? model.variables[own.variable].states.map((_, k) => Number(own.states?.includes(k)));
    }
    const { logZ, marginals } = run(weights);
    if (logZ === -Infinity) {
      const variables = clashing(run, weights);
      throw new Refusal("the model rules out everything", {
        findings: findings.filter((own) => variables.includes(own.variable)),
      });
    }
    const isPlain = findings.length > 0 && !findings.some((own) => own.weights);
    return {
      at: (variable) => ({ probabilities: marginals[variable] }),
      summary: isPlain ? [`Their probability is ${chance(logZ - logTotal)}.`] : [],
    };
  },
  async draw({ folded }) {
    const bySize = drawings.toSorted((a, b) => a.folded.length - b.folded.length);
    return folded ? bySize[folded.length ? bySize.length - 1 : 0] : drawings[0];
  },
};

const explorer = new Explorer(engine);
explorer.model = model;
connectControls(explorer);
byId("fold").hidden = drawings.length < 2;
const tabs = new Tabs(explorer);
tabs.panels = [{ name: "Explore", render: () => explorePanel(explorer) }];
tabs.open("Explore");
await explorer.draw({}, true);
await explorer.setFindings(findings);
