// One picture of Conform's editor. It reports clicks and dragged boxes, in the recording's pixels.

import { box, element } from "./dom.js";

const FPS = 24;
const LEAST_DRAG = 4; // pixels of the page

/** @param {number} seconds */
export function frameOf(seconds) {
  return Math.round(seconds * FPS);
}

export class ConformStage {
  /** @param {string} name @param {(spot: Spot) => void} pointed */
  constructor(name, pointed) {
    this.picture = element("img", { alt: name, draggable: false });
    this.marks = box("agr-marks");
    const frame = box("agr-frame", this.picture, this.marks);
    this.root = box("agr-cell", frame);
    /** @type {Region} The part of the recording that the picture covers. */
    this.span = [0, 0, 1, 1];
    const { picture } = this;
    picture.onload = () => frame.style.setProperty("--agr-aspect", `${picture.naturalWidth / picture.naturalHeight}`);
    frame.onpointerdown = (down) => {
      if (down.button !== 0) return;
      down.stopPropagation();
      frame.setPointerCapture(down.pointerId);
      const outline = box("agr-mark agr-dragged");
      const release = () => {
        frame.onpointermove = frame.onpointerup = null;
        outline.remove();
      };
      frame.onpointermove = (move) => this.marks.append(this.place(outline, this.between(down, move)));
      frame.onpointercancel = release;
      frame.onpointerup = (up) => {
        release();
        const moved = Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) >= LEAST_DRAG;
        pointed(moved ? this.between(down, up) : this.pixel(down));
      };
    };
  }

  /** The recording's pixel under the pointer, at any zoom. @param {PointerEvent} event @returns {Spot} */
  pixel({ clientX, clientY }) {
    const area = this.picture.getBoundingClientRect();
    const [left, top, width, height] = this.span;
    /** @param {number} share @param {number} start @param {number} side */
    const along = (share, start, side) => Math.floor(start + Math.max(0, Math.min(side - 1, share * side)));
    return { x: along((clientX - area.left) / area.width, left, width), y: along((clientY - area.top) / area.height, top, height) };
  }

  /** @param {PointerEvent} start @param {PointerEvent} end @returns {Spot} */
  between(start, end) {
    const [{ x, y }, other] = [this.pixel(start), this.pixel(end)];
    return { x: Math.min(x, other.x), y: Math.min(y, other.y), width: Math.abs(x - other.x) + 1, height: Math.abs(y - other.y) + 1 };
  }

  /** @param {HTMLElement} mark @param {Spot} spot */
  place(mark, { x, y, width = 1, height = 1 }) {
    const across = (/** @type {number} */ pixels) => `${(100 * pixels) / this.span[2]}%`;
    const down = (/** @type {number} */ pixels) => `${(100 * pixels) / this.span[3]}%`;
    Object.assign(mark.style, { left: across(x - this.span[0]), top: down(y - this.span[1]), width: across(width), height: down(height) });
    return mark;
  }

  /** @param {ConformPicture} picture */
  show({ url, span }) {
    this.picture.src = url;
    this.span = span;
  }

  /** Draws the boxes, the user's own picks and the numbers. @param {ConformView} view @param {number} frame @param {Choices["colors"]} swatches */
  mark({ plan, candidates }, frame, swatches) {
    /** @param {Region} region @param {string} className */
    const area = ([x, y, width, height], className) => this.place(box(`agr-mark ${className}`), { x, y, width, height });
    /** @param {Point} point @param {string} [colour] @param {...Node} label */
    const spot = (point, colour, ...label) => {
      const mark = this.place(box(`agr-mark ${point.width ? "agr-box" : "agr-dot"}`, ...label), point);
      if (colour && colour in swatches) mark.style.setProperty("--agr-dot", `rgb(${swatches[colour]})`);
      return frameOf(point.time) === frame ? [mark] : [];
    };
    /** @param {Point[]} points @param {string} [colour] */
    const own = (points, colour) => points.flatMap((point) => (point.candidate ? [] : spot(point, colour)));
    this.marks.replaceChildren(
      ...(plan.crop ? [area(plan.crop, "agr-crop")] : []),
      ...plan.hide.map((region) => area(region, "agr-hidden")),
      ...own(plan.erase),
      ...plan.proxies.flatMap((it) => [...own([...it.picks, ...it.add], it.color), ...own([...it.exclude, ...it.subtract])]),
      ...candidates.flatMap(({ number, use, view }) => spot(view, use, box("agr-number", `${number}`))),
    );
  }
}
