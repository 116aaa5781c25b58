// The lifecycle of everything that we draw on a node, in both node renderers.
//
// Undo, redo, paste and a change of tab each build a node anew, and no one event covers other nodes' values and links.
// So a panel owns no state that matters. It reads the graph and the runs, and draws again when what it reads changes.

import { app } from "../../scripts/app.js";
import { box } from "./dom.js";
import { placeOf } from "./graph.js";

const REFRESH_MS = 250;
const MARGIN = 8;

/** @type {WeakMap<GraphNode, Set<Panel>>} */
const panelsOf = new WeakMap();
/** @type {((node: GraphNode) => void)[]} */
const nodeWatchers = [];

export class Panel {
  /**
   * @param {GraphNode} node @param {string} name @param {HTMLElement} content
   * @param {number | "content"} height the least that it takes of the node, or else just what its content needs
   * @param {object} [options] With `getValue` it is saved and queued; without, it only shows something.
   */
  constructor(node, name, content, height, options = {}) {
    this.node = node;
    /** @type {((place: Place) => void)[]} */
    this.watchers = [];
    this.element = box("agr-panel", content);
    this.element.dataset.panel = name;
    this.element.dataset.captureWheel = "true";
    // Or Delete on a button would remove the node. Run, save and undo still get through.
    this.element.addEventListener("keydown", (event) => event.ctrlKey || event.metaKey || event.stopPropagation());
    this.element.addEventListener("wheel", scrollOrZoom, { passive: false });

    const serialize = "getValue" in options;
    const getMinHeight = () => Number(height) + 2 * MARGIN;
    const common = { margin: MARGIN, hideOnZoom: false, serialize, getMinHeight };
    this.widget = node.addDOMWidget(name, `agr-${name}`, this.element, { ...common, ...options });
    if (!serialize) this.widget.serialize = false;
    if (height === "content") this.fitTo(content);
    else this.element.style.minHeight = `${height}px`;
    panelsOf.set(node, (panelsOf.get(node) ?? new Set()).add(this));
  }

  /**
   * Calls `changed` at first, and whenever `read` gives something new.
   * @template Value @param {(place: Place) => Value} read @param {(value: Value) => unknown} changed
   */
  watch(read, changed) {
    let last = "";
    this.watchers.push((place) => {
      const value = read(place);
      const now = JSON.stringify([value]);
      if (now === last) return;
      last = now;
      changed(value);
    });
  }

  remove() {
    panelsOf.get(this.node)?.delete(this);
    this.node.removeWidget(this.widget);
    this.element.remove();
  }

  /** @param {HTMLElement} content */
  fitTo(content) {
    let height = 0;
    this.element.classList.add("agr-fitted");
    this.widget.computeLayoutSize = undefined;
    this.widget.computeSize = () => [0, content.hasChildNodes() ? Math.max(height, 1) + 2 * MARGIN : -4];
    new ResizeObserver(() => {
      height = content.offsetHeight || height; // which is 0 while the node is out of view
      app.canvas?.setDirty(true, true);
    }).observe(content);
  }

  /** Nodes 2.0 in frontend 1.49 goes on showing the element of the node that this one has replaced. */
  takeItsPlace() {
    const node = `.lg-node[data-node-id="${CSS.escape(String(this.node.id))}"]`;
    const shown = document.querySelector(`${node} [data-panel="${CSS.escape(this.widget.name)}"]`);
    if (shown && shown !== this.element) shown.replaceWith(this.element);
  }
}

/** Calls `visit` with each node on the canvas at each refresh, to add or remove panels. @param {(node: GraphNode) => void} visit */
export function watchNodes(visit) {
  nodeWatchers.push(visit);
}

/** Brings the panels on the canvas up to date. It runs by itself, so call it only where a wait would show. */
export function refreshPanels() {
  for (const node of app.canvas?.graph?.nodes ?? []) {
    for (const visit of nodeWatchers) visit(node);
    const panels = panelsOf.get(node);
    const place = panels && placeOf(node);
    if (!place) continue;
    for (const panel of panels) {
      panel.takeItsPlace();
      for (const watcher of panel.watchers) watcher(place);
    }
  }
}

export function startPanels() {
  setInterval(refreshPanels, REFRESH_MS);
}

/** @param {WheelEvent} event */
function scrollOrZoom(event) {
  event.stopPropagation();
  const path = event.composedPath();
  const scrolls = path
    .slice(0, path.indexOf(/** @type {EventTarget} */ (event.currentTarget)))
    .some((part) => part instanceof HTMLElement && part.scrollHeight > part.clientHeight + 2);
  if (scrolls && !event.ctrlKey) return;
  event.preventDefault();
  app.canvas?.processMouseWheel(event);
}
