// Everything that touches ComfyUI's page. It is written once for both node renderers.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { box } from "./dom.js";

const WATCH_MS = 300;
const RUN_TEXT = "$$node-text-preview";
const RECORDING_INPUTS = ["file", "start", "duration", "size", "fit", "fps"];

/** @type {WeakMap<GraphNode, () => void>} */
const watchers = new WeakMap();
/** @type {WeakMap<GraphNode, string>} For a node that makes a blockout, the token of its last inspection. */
const tokens = new WeakMap();

/** Throws the server's message where it has one. @param {string} route @param {object} question */
export async function ask(route, question = {}) {
  const response = await api.fetchApi(`/anygamerenderer/${route}`, { method: "POST", body: JSON.stringify(question) });
  const answer = await response.json().catch(() => ({ error: `The server answered ${response.status}. See its log.` }));
  if (answer.error) throw new Error(answer.error);
  return answer;
}

/** @param {Record<string, string>} file */
export function fileUrl(file) {
  return api.apiURL(`/view?${new URLSearchParams(file)}`);
}

/**
 * @param {GraphNode} node @param {string} name @param {HTMLElement} content @param {number} minHeight
 * @param {object} [options] With `getValue` it is saved and queued; without, it only shows something.
 */
export function addPanel(node, name, content, minHeight, options = {}) {
  const panel = box("agr-panel", content);
  panel.style.minHeight = `${minHeight}px`;
  panel.dataset.captureWheel = "true";
  // Or Delete on a button would remove the node. Run, save and undo still get through.
  panel.addEventListener("keydown", (event) => event.ctrlKey || event.metaKey || event.stopPropagation());
  panel.addEventListener("wheel", scrollOrZoom, { passive: false });
  const serialize = "getValue" in options;
  const sizes = { margin: 8, getMinHeight: () => minHeight + 16, hideOnZoom: false };
  const widget = node.addDOMWidget(name, `agr-${name}`, panel, { ...sizes, serialize, ...options });
  if (!serialize) widget.serialize = false;
  return widget;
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

/**
 * Calls `changed` whenever `read` gives something new. No one event covers other nodes' widgets and links in both
 * renderers, so the nodes on the canvas are asked in turn.
 * @param {GraphNode} node @param {() => unknown} read @param {() => unknown} changed
 */
export function watch(node, read, changed) {
  let last = "";
  watchers.set(node, () => {
    const now = JSON.stringify([read()]);
    if (now !== last) [last] = [now, changed()];
  });
}
setInterval(() => app.canvas?.graph?.nodes.forEach((node) => watchers.get(node)?.()), WATCH_MS);

/** Makes an edit a step in ComfyUI's own history, and marks the workflow as unsaved. */
export function recordChange() {
  app.extensionManager.workflow?.activeWorkflow?.changeTracker?.captureCanvasState?.();
}

/** @param {GraphNode} node @param {(output: any) => void} listener */
export function onExecuted(node, listener) {
  const earlier = node.onExecuted;
  node.onExecuted = (output) => {
    earlier?.call(node, output);
    listener(output);
  };
}

/**
 * The page shows a run's messages in a widget that takes half of the node, and keeps them after the cause is mended.
 * @param {GraphNode} node @param {() => boolean} shownAlready whether our own panel says the same
 */
export function hideRunText(node, shownAlready) {
  const add = node.addCustomWidget;
  node.addCustomWidget = (widget) => {
    if (widget.name === RUN_TEXT) {
      for (const owner of [widget, widget.options]) {
        Object.defineProperty(owner, "hidden", { get: shownAlready, set() {}, configurable: true, enumerable: true });
      }
    }
    return add.call(node, widget);
  };
}

/** What the node gave when it last ran, which outlives an undo or a change of tab. @param {GraphNode} node */
export function lastOutput(node) {
  return node.graph === app.rootGraph ? app.nodeOutputs?.[node.id] : undefined;
}

/** A widget's value, or undefined where another node supplies it. @param {GraphNode} node @param {string} name */
export function valueOf(node, name) {
  const linked = node.inputs.find((input) => input.name === name)?.link != null;
  return linked ? undefined : node.widgets?.find((widget) => widget.name === name)?.value;
}

/** @param {GraphNode} node @returns {GraphNode | null} what feeds its `blockout`, through any reroutes */
export function blockoutSource(node) {
  const slot = node.inputs.findIndex((input) => input.name === "blockout");
  let source = slot >= 0 && node.graph ? node.getInputNode(slot) : null;
  for (let hops = 0; source?.type === "Reroute" && hops < 100; hops++) source = source.getInputNode(0);
  return source;
}

/** @param {GraphNode | null | undefined} source @returns {Clip | null} how the server can find what it makes */
export function clipOf(source) {
  if (!source) return null;
  const values = RECORDING_INPUTS.map((name) => [name, valueOf(source, name)]);
  const known = source.type === "AGRLoadBlockout" && values.every(([, value]) => value != null);
  return known ? Object.fromEntries(values) : (tokens.get(source) ?? null);
}

/** A blockout that other nodes make is known only once it has been inspected in a run. @param {GraphNode} node */
export function rememberInspections(node) {
  onExecuted(node, (output) => {
    const [source, token] = [blockoutSource(node), output?.agr_clip?.[0]];
    if (source && token) tokens.set(source, token);
  });
}
