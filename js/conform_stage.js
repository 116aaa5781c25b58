// The recording's frame in Conform's editor, with the plan's marks on it. It reports clicks and dragged boxes.

import { box, element } from "./dom.js";

const FPS = 24;
const LEAST_DRAG = 4; // pixels of the page

export class ConformStage {
  /** @param {(x: number, y: number) => void} clicked @param {(region: Region) => void} dragged */
  constructor(clicked, dragged) {
    this.picture = element("img", { alt: "The recording", draggable: false });
    this.marks = box("agr-marks");
    this.root = box("agr-frame", this.picture, this.marks);
    this.size = { width: 1, height: 1 };
    /** Whether the pointer draws boxes, where otherwise it clicks. */
    this.drags = false;
    this.root.onpointerdown = (down) => {
      if (down.button !== 0) return;
      down.stopPropagation();
      this.root.setPointerCapture(down.pointerId);
      const outline = box("agr-mark agr-dragged");
      this.root.onpointermove = (move) => this.drags && this.marks.append(this.place(outline, this.between(down, move)));
      this.root.onpointercancel = () => this.release(outline);
      this.root.onpointerup = (up) => {
        this.release(outline);
        const moved = Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) >= LEAST_DRAG;
        if (this.drags && moved) dragged(this.between(down, up));
        else if (!moved) clicked(...this.pixel(down));
      };
    };
  }

  /** @param {HTMLElement} outline */
  release(outline) {
    this.root.onpointermove = this.root.onpointerup = null;
    outline.remove();
  }

  /** The recording's pixel under the pointer, at any zoom. @param {PointerEvent} event @returns {[number, number]} */
  pixel({ clientX, clientY }) {
    const { left, top, width, height } = this.picture.getBoundingClientRect();
    const along = (/** @type {number} */ share, /** @type {number} */ side) =>
      Math.max(0, Math.min(side - 1, Math.floor(share * side)));
    return [along((clientX - left) / width, this.size.width), along((clientY - top) / height, this.size.height)];
  }

  /** @param {PointerEvent} one @param {PointerEvent} other @returns {Region} */
  between(one, other) {
    const [x, y] = this.pixel(one);
    const [otherX, otherY] = this.pixel(other);
    return [Math.min(x, otherX), Math.min(y, otherY), Math.abs(x - otherX) + 1, Math.abs(y - otherY) + 1];
  }

  /** @param {HTMLElement} mark @param {Region} region */
  place(mark, [x, y, width, height]) {
    const across = (/** @type {number} */ pixels) => `${(100 * pixels) / this.size.width}%`;
    const down = (/** @type {number} */ pixels) => `${(100 * pixels) / this.size.height}%`;
    Object.assign(mark.style, { left: across(x), top: down(y), width: across(width), height: down(height) });
    return mark;
  }

  /** @param {ConformView} view @param {number} frame @param {Choices["colors"]} swatches */
  show({ before, width, height, plan }, frame, swatches) {
    this.picture.src = before;
    this.size = { width, height };
    /** @param {Point[]} points @param {string} className @param {string} [colour] */
    const dots = (points, className, colour) =>
      points
        .filter(({ time }) => Math.round(time * FPS) === frame)
        .map(({ x, y }) => {
          const dot = this.place(box(`agr-mark agr-dot ${className}`), [x, y, 1, 1]);
          if (colour) dot.style.setProperty("--agr-dot", `rgb(${swatches[colour]})`);
          return dot;
        });
    this.marks.replaceChildren(
      ...(plan.crop ? [this.place(box("agr-mark agr-crop"), plan.crop)] : []),
      ...plan.hide.map((region) => this.place(box("agr-mark agr-hidden"), region)),
      ...dots(plan.erase, "agr-excluded"),
      ...plan.proxies.flatMap(({ color, picks, exclude }) => [...dots(picks, "", color), ...dots(exclude, "agr-excluded")]),
    );
  }
}
