// The rows of Conform's editor: each colour, each box or point that is cropped, hidden or erased, and each numbered thing.

import { box, button, element } from "./dom.js";

const SHAPES = { silhouette: "Outline", box: "Box", cylinder: "Cylinder", ellipsoid: "Ellipsoid" };
const SEGMENTS = { auto: "Auto", colour: "Colour", sam2: "SAM 2", mask: "Masks" };

/** @param {string} label @param {Record<string, string>} options @param {string} value @param {(value: string) => void} chosen */
export function menu(label, options, value, chosen) {
  const items = Object.entries(options).map(([name, text]) => element("option", { value: name }, text));
  const select = element("select", { ariaLabel: label, title: label }, ...items);
  select.value = value;
  select.onchange = () => chosen(select.value);
  return select;
}

/** @template Item @param {Item[]} list @param {Item} item */
function drop(list, item) {
  const index = list.findIndex((other) => JSON.stringify(other) === JSON.stringify(item));
  if (index >= 0) list.splice(index, 1);
}

/**
 * A row names what it changes, and not its place in a list: the plan may have changed since the row was drawn.
 * @param {ConformPlan} plan @param {Choices["colors"]} swatches
 * @param {(change: (plan: ConformPlan) => unknown) => void} edit
 */
export function planRows(plan, swatches, edit) {
  const classes = plan.proxies.map(({ color, shape, segment }) => {
    const free = Object.keys(swatches).filter((name) => !plan.proxies.some((other) => other.color === name));
    const colours = Object.fromEntries([color, ...free].map((name) => [name, name]));
    const set = (/** @type {string} */ key) => (/** @type {string} */ value) =>
      edit(({ proxies }) => Object.assign(proxies.find((proxy) => proxy.color === color) ?? {}, { [key]: value }));
    const remove = () => edit((changed) => (changed.proxies = changed.proxies.filter((proxy) => proxy.color !== color)));
    const swatch = box("agr-chip");
    swatch.style.background = `rgb(${swatches[color]})`;
    return box(
      "agr-row",
      swatch,
      menu(`Colour of ${color}`, colours, color, set("color")),
      menu(`Shape of ${color}`, SHAPES, shape, set("shape")),
      menu(`How ${color} is found`, SEGMENTS, segment, set("segment")),
      button("✕", "Leave these entities grey", remove, `Remove ${color}`),
    );
  });
  /** @param {string} text @param {(plan: ConformPlan) => unknown} remove */
  const removable = (text, remove) => button(`${text} ✕`, "Remove it from the plan", () => edit(remove), `Remove ${text}`);
  const others = [
    ...(plan.crop ? [removable(`Crop ${plan.crop}`, (changed) => (changed.crop = null))] : []),
    ...plan.hide.map((region) => removable(`Hidden ${region}`, ({ hide }) => drop(hide, region))),
    ...plan.erase.map((point) => removable(`Erased ${point.x},${point.y}`, ({ erase }) => drop(erase, point))),
  ];
  return [...classes, box("agr-row agr-wrap", ...others)];
}

/**
 * @param {Candidate[]} candidates @param {Choices["colors"]} swatches @param {(seconds: number) => void} goTo
 * @param {(choice: { candidate: number, color: string | null }) => void} take
 */
export function candidateRows(candidates, swatches, goTo, take) {
  return candidates.map(({ number, noun, use, view }) => {
    const uses = Object.fromEntries(["grey", ...Object.keys(swatches), use].map((name) => [name, name]));
    return box(
      "agr-row",
      button(`${number}`, "Show it", () => goTo(view.time), `Show number ${number}`),
      box("agr-hint agr-space", noun),
      menu(`Number ${number}`, uses, use, (name) => take({ candidate: number, color: name in swatches ? name : null })),
    );
  });
}
