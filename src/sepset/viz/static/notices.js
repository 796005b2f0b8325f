// What a page says over its graph: a remark, a fault, or that it is still working.

import { button, byId, html, icon, refill } from "sepset/dom.js";

const PATIENCE = 300; // milliseconds, before work is worth mentioning

/** The library's reason for giving no answer, with its details. */
export class Refusal extends Error {
  /** @param {string} message @param {Record<string, any>} facts */
  constructor(message, facts = {}) {
    super(message);
    this.facts = facts;
  }
}

/** @param {unknown} error */
export function reason(error) {
  if (error instanceof DOMException && error.name === "AbortError") return "Cancelled.";
  return sentence(error instanceof Error ? error.message : `${error}`);
}

/** The library's messages start in lower case and have no full stop. @param {string} text */
export const sentence = (text) =>
  text.replace(/^[a-z](?=[a-z]*[ :,])/, (first) => first.toUpperCase()) + (/[.?]$/.test(text) ? "" : ".");

let fading = 0;

/** One that is `brief` goes by itself. @param {string} text @param {{fault?: boolean, brief?: boolean, action?: [string, () => unknown]}} options */
export function notify(text, { fault = false, brief = false, action } = {}) {
  clearTimeout(fading);
  if (brief) fading = setTimeout(() => notify(""), 6000);
  const notice = byId("notice");
  notice.hidden = !text;
  notice.className = fault ? "fault" : "";
  refill(notice, [html("span", {}, text), action && button(...action), icon("✕", "Dismiss", () => notify(""))]);
}

/** @param {unknown} error */
export const complain = (error) => notify(reason(error), { fault: true });

/** @type {Set<AbortController>} */
const slow = new Set();
byId("busy").addEventListener("click", (event) => {
  if (event.target instanceof HTMLButtonElement) for (const each of slow) each.abort();
});

/** One piece of work at a time. Starting another cancels the one before, and a slow one offers a button for that. */
export class Job {
  #controller = new AbortController();

  /** Ends it without a word. */
  cancel() {
    this.#controller.abort();
    this.#controller = new AbortController();
  }

  /**
   * Neither callback is called once a later run has started.
   * @template T
   * @param {(signal: AbortSignal) => Promise<T>} work
   * @param {(result: T) => unknown} done @param {(error: unknown) => unknown} failed
   */
  async run(work, done, failed = complain, onSlow = () => {}) {
    this.cancel();
    const own = this.#controller;
    const timer = setTimeout(() => {
      slow.add(own);
      byId("busy").hidden = false;
      onSlow();
    }, PATIENCE);
    try {
      const result = await work(own.signal);
      if (own === this.#controller) done(result);
    } catch (error) {
      if (own === this.#controller) failed(error);
    } finally {
      clearTimeout(timer);
      slow.delete(own);
      byId("busy").hidden = slow.size === 0;
    }
  }
}
