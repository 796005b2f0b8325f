// The panel beside the graph, and its tabs.

/** @import { Child } from "sepset/dom.js" */
import { button, byId, refill } from "sepset/dom.js";

/**
 * @typedef {object} Panel
 * @property {string} name
 * @property {() => Child[]} render
 * @property {(event: string) => unknown} [update] Called before each rendering, with "open" or the explorer's event.
 */

export class Tabs extends EventTarget {
  /** @type {Panel[]} */
  panels = [];
  /** @type {Panel | undefined} */
  current;
  #isPressed = false;
  #isDue = false;

  /** @param {EventTarget} explorer */
  constructor(explorer) {
    super();
    for (const name of ["answer", "select"]) explorer.addEventListener(name, () => this.refresh(name));
    // Replacing a button between the press and the release would lose the click.
    byId("panel").addEventListener("pointerdown", ({ target }) => {
      this.#isPressed = target instanceof Element && !target.closest("select");
    });
    const release = () => {
      this.#isPressed = false;
      if (this.#isDue) this.render();
    };
    for (const name of ["pointerup", "pointercancel"]) window.addEventListener(name, () => setTimeout(release));
    byId("tabs").addEventListener("keydown", ({ key }) => {
      const by = key === "ArrowRight" ? 1 : key === "ArrowLeft" ? -1 : 0;
      if (!by || !this.current) return;
      this.open(this.panels.at((this.panels.indexOf(this.current) + by) % this.panels.length)?.name);
      /** @type {HTMLElement} */ (byId("tabs").querySelector('[tabindex="0"]')).focus();
    });
  }

  /** @param {string | undefined} name */
  open(name) {
    this.current = this.panels.find((panel) => panel.name === name) ?? this.panels[0];
    const tabs = this.panels.map((panel) => {
      const isOpen = panel === this.current;
      return button(panel.name, () => this.open(panel.name), {
        role: "tab",
        "aria-selected": `${isOpen}`,
        tabindex: isOpen ? 0 : -1,
      });
    });
    refill(byId("tabs"), tabs);
    byId("tabs").hidden = tabs.length < 2;
    byId("panel").dataset.tab = this.current.name;
    byId("panel").setAttribute("aria-label", this.current.name);
    byId("panel").scrollTop = 0;
    this.dispatchEvent(new Event("open"));
    this.refresh("open");
  }

  /** @param {string} event */
  refresh(event) {
    this.current?.update?.(event);
    this.render();
  }

  render() {
    this.#isDue = this.#isPressed;
    if (this.current && !this.#isPressed) refill(byId("panel"), this.current.render());
  }
}
