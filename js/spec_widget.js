// Where the spec editor appears: as the widget of Caption's `spec`, and on a subgraph's node that shows that input.

import { placeOf, promotedTo } from "./graph.js";
import { addMessages } from "./messages.js";
import { Panel } from "./panel.js";
import { SpecEditor } from "./spec_editor.js";

const HEIGHT = 240;
const LINKED_HEIGHT = 24;

/** @type {WeakMap<GraphNode, { editor: SpecEditor, example: string }>} By Caption node. */
const captions = new WeakMap();
/** @type {WeakMap<GraphNode, Map<string, Panel>>} By a subgraph's node, and the name of its input. */
const promotedPanels = new WeakMap();

/** @param {GraphNode} node @param {string} name @param {string} example */
export function addSpecWidget(node, name, example) {
  let value = example;
  const isLinked = () => node.inputs.find((input) => input.name === name)?.link != null;
  const editor = new SpecEditor({
    example,
    node,
    read: () => (isLinked() ? undefined : value),
    write: (text) => (panel.widget.value = text),
    caption: () => placeOf(node),
  });
  const panel = new Panel(node, name, editor.root, HEIGHT, {
    getMinHeight: () => (isLinked() ? LINKED_HEIGHT : HEIGHT + 16),
    getMaxHeight: () => (isLinked() ? LINKED_HEIGHT : undefined),
    getValue: () => value,
    setValue: (/** @type {unknown} */ given) => {
      value = typeof given === "string" ? given : JSON.stringify(given);
      editor.load();
    },
  });
  editor.follow(panel);
  captions.set(node, { editor, example });
  return panel.widget;
}

/** A run's messages, but for those that the editor's live checks make needless. @param {GraphNode} node */
export function addCaptionMessages(node) {
  addMessages(node, (level, outdated) => captions.get(node)?.editor.covers(level, outdated) ?? false);
}

/** Gives a subgraph's node an editor for each spec that it shows, and for no other. @param {GraphNode} node */
export function addPromotedEditors(node) {
  if (!node.subgraph) return;
  const panels = promotedPanels.get(node) ?? new Map();
  promotedPanels.set(node, panels);
  const isTyped = (/** @type {Input} */ input) => input.type === "STRING" && input.link == null;
  const names = node.inputs.filter((input) => isTyped(input) && captionOf(node, input.name)).map(({ name }) => name);
  for (const [name, panel] of panels) {
    if (names.includes(name)) continue;
    panel.remove();
    panels.delete(name);
  }
  for (const name of names) {
    if (!panels.has(name)) panels.set(name, addPromotedEditor(node, name));
  }
}

/** The Caption whose spec is an input of a subgraph's node. @param {GraphNode} node @param {string} name */
function captionOf(node, name) {
  const place = placeOf(node);
  const slot = node.inputs.findIndex((input) => input.name === name);
  const targets = place ? promotedTo(place, slot) : [];
  return targets.find((target) => target.name === "spec" && captions.has(target.place.node))?.place;
}

/** The page keeps the value, in a widget that it cannot draw. @param {GraphNode} node @param {string} name */
function addPromotedEditor(node, name) {
  const widget = () => node.widgets?.find((candidate) => candidate.name === name);
  const caption = captionOf(node, name);
  const editor = new SpecEditor({
    example: (caption && captions.get(caption.node)?.example) ?? "{}",
    node,
    read: () => widget()?.value,
    write: (text) => Object.assign(widget() ?? {}, { value: text }),
    caption: () => captionOf(node, name),
  });
  const panel = new Panel(node, `${name} editor`, editor.root, HEIGHT);
  editor.follow(panel);
  if (node.size[1] < 2 * HEIGHT) node.setSize([Math.max(node.size[0], 520), node.size[1] + 2 * HEIGHT]);
  return panel;
}
