// Panning and zooming, by mouse, wheel and fingers.

/** @import { Point } from "sepset/types.js" */

const LEAST_ZOOM = 0.01;
const MOST_ZOOM = 4;
const SLOP = 5; // pixels that a click may move

/** @typedef {{move: (point: Point) => void, end: (point: Point | null) => void}} Drag It ends with null if called off. */

export class Viewport {
  x = 0;
  y = 0;
  zoom = 1;
  /** Lets a drag do something other than pan. @type {(target: Element, start: Point) => Drag | undefined} */
  claim = () => undefined;
  /** @type {Map<number, Point>} */
  #pointers = new Map();
  /** @type {{target: Element, start: Point, moved: boolean, drag?: Drag} | undefined} */
  #gesture;
  /** What the frame is filled with, until the user pans or zooms. @type {[DOMRect, number] | undefined} */
  #fitted;

  /** @param {HTMLElement} frame @param {HTMLElement} content */
  constructor(frame, content) {
    this.frame = frame;
    this.content = content;
    new ResizeObserver(() => this.#fitted && this.fit(...this.#fitted)).observe(frame);
    frame.addEventListener("pointerdown", (event) => this.#down(event));
    frame.addEventListener("pointermove", (event) => this.#move(event));
    frame.addEventListener("pointerup", (event) => this.#up(event, true));
    frame.addEventListener("pointercancel", (event) => this.#up(event, false));
    frame.addEventListener("click", (event) => this.#gesture?.moved && event.stopImmediatePropagation(), true);
    frame.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
  }

  /** Where a pointer is in the picture. @param {MouseEvent} event */
  pointOf(event) {
    const { x, y } = this.#inFrame(event);
    return { x: (x - this.x) / this.zoom, y: (y - this.y) / this.zoom };
  }

  get middle() {
    const { clientWidth, clientHeight } = this.frame;
    return { x: (clientWidth / 2 - this.x) / this.zoom, y: (clientHeight / 2 - this.y) / this.zoom };
  }

  /** @param {Point} point */
  centreOn(point, zoom = this.zoom) {
    this.#set(this.frame.clientWidth / 2 - point.x * zoom, this.frame.clientHeight / 2 - point.y * zoom, zoom);
  }

  /** Shows it all; or if that is smaller than `wanted` and it is tall, its top. @param {DOMRect} box */
  fit(box, wanted = 0) {
    const [across, down] = [(this.frame.clientWidth - 16) / box.width, (this.frame.clientHeight - 56) / box.height];
    const largest = Number.parseFloat(getComputedStyle(this.frame).fontSize) / 11;
    const zoom = Math.max(LEAST_ZOOM, Math.min(across, down > wanted / 2 ? Math.max(down, wanted) : down, largest));
    const middle = box.y + Math.min(box.height + 32 / zoom, this.frame.clientHeight / zoom) / 2;
    this.centreOn({ x: box.x + box.width / 2, y: middle }, zoom);
    this.#fitted = [box, wanted];
  }

  /** @param {DOMRect} box */
  shows({ x, y, width, height }) {
    const [left, top] = [this.x + x * this.zoom, this.y + y * this.zoom];
    const [right, bottom] = [left + width * this.zoom, top + height * this.zoom];
    return left >= 0 && top >= 0 && right <= this.frame.clientWidth && bottom <= this.frame.clientHeight;
  }

  /** @param {number} factor @param {Point} fixed The point of the frame that stays. */
  zoomBy(factor, fixed = { x: this.frame.clientWidth / 2, y: this.frame.clientHeight / 2 }) {
    const by = Math.min(MOST_ZOOM, Math.max(LEAST_ZOOM, this.zoom * factor)) / this.zoom;
    this.#set(fixed.x - (fixed.x - this.x) * by, fixed.y - (fixed.y - this.y) * by, this.zoom * by);
  }

  /** @param {number} x @param {number} y */
  panBy(x, y) {
    this.#set(this.x + x, this.y + y, this.zoom);
  }

  /** @param {number} x @param {number} y @param {number} zoom */
  #set(x, y, zoom) {
    Object.assign(this, { x, y, zoom });
    this.#fitted = undefined;
    this.content.style.transform = `translate(${x}px, ${y}px) scale(${zoom})`;
  }

  /** @param {MouseEvent} event */
  #inFrame(event) {
    const { left, top } = this.frame.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  }

  /** @param {WheelEvent} event */
  #wheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    // A pinch on a touchpad comes as small turns with Ctrl.
    const turn = Math.max(-0.3, Math.min(0.3, pixels * (event.ctrlKey ? 0.01 : 0.002)));
    this.zoomBy(Math.exp(-turn), this.#inFrame(event));
  }

  /** @param {PointerEvent} event */
  #down(event) {
    if (event.button !== 0) return;
    if (event.isPrimary) this.#pointers.clear();
    this.#pointers.set(event.pointerId, this.#inFrame(event));
    this.#gesture?.drag?.end(null);
    const target = /** @type {Element} */ (event.target);
    this.#gesture = { target, start: this.pointOf(event), moved: this.#pointers.size > 1 };
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const [before, now, gesture] = [this.#pointers.get(event.pointerId), this.#inFrame(event), this.#gesture];
    if (!before || !gesture || !event.buttons) return;
    if (!gesture.moved) {
      if (Math.hypot(now.x - before.x, now.y - before.y) < SLOP) return;
      gesture.moved = true;
      gesture.drag = this.claim(gesture.target, gesture.start);
      this.frame.setPointerCapture(event.pointerId);
    }
    const other = [...this.#pointers].find(([id]) => id !== event.pointerId)?.[1];
    this.#pointers.set(event.pointerId, now);
    if (gesture.drag) return gesture.drag.move(this.pointOf(event));
    this.panBy((now.x - before.x) / this.#pointers.size, (now.y - before.y) / this.#pointers.size);
    if (other) {
      const [was, is] = [before, now].map(({ x, y }) => Math.max(1, Math.hypot(x - other.x, y - other.y)));
      this.zoomBy(is / was, { x: (now.x + other.x) / 2, y: (now.y + other.y) / 2 });
    }
  }

  /** @param {PointerEvent} event @param {boolean} isMeant */
  #up(event, isMeant) {
    this.#pointers.delete(event.pointerId);
    const drag = this.#gesture?.drag;
    if (this.#gesture) this.#gesture.drag = undefined;
    drag?.end(isMeant ? this.pointOf(event) : null);
  }
}
