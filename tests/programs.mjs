// Runs exported programs for test_exported.py: a line of JSON in, and a line out.
import { createInterface } from "node:readline";
import { clashing, prepare } from "../src/sepset/viz/static/program.js";

for await (const line of createInterface({ input: process.stdin })) {
  const { program, cases } = JSON.parse(line);
  const run = prepare(program);
  const answers = cases.map((weights) => {
    try {
      const { logZ, marginals } = run(weights);
      return { logZ: String(logZ), marginals, clash: clashing(run, weights) };
    } catch (error) {
      return { error: String(error) };
    }
  });
  console.log(JSON.stringify(answers));
}
