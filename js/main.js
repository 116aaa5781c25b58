// Display and editing only: without these scripts every node still runs, and gives the same result.

import { app } from "../../scripts/app.js";
import { addBlockoutPreview } from "./blockout_preview.js";
import { CompareView } from "./compare_view.js";
import { element } from "./dom.js";
import { rememberInspections } from "./host.js";
import { SpecEditor } from "./spec_editor.js";

/** @type {Record<string, { size?: [number, number], add: (node: GraphNode) => unknown }>} */
const VIEWS = {
  AGRCaption: { size: [520, 760], add: rememberInspections },
  AGRInspect: { size: [560, 520], add: rememberInspections },
  AGRLoadBlockout: { size: [400, 620], add: addBlockoutPreview },
  AGRCompare: { size: [560, 580], add: (node) => new CompareView(node) },
};

document.head.append(element("link", { rel: "stylesheet", href: new URL("style.css", import.meta.url).href }));

app.registerExtension({
  name: "AnyGameRenderer",

  getCustomWidgets: () => ({
    /** @param {GraphNode} node @param {string} name @param {[string, { default: string }]} input */
    AGR_SPEC: (node, name, input) => ({ widget: new SpecEditor(node, name, input[1].default).widget, minWidth: 400 }),
  }),

  /** The socket stays a STRING, and the value keeps its place. @param {unknown} _ @param {any} definition */
  beforeRegisterNodeDef(_, definition) {
    if (definition.name === "AGRCaption") definition.input.required.spec[1].widgetType = "AGR_SPEC";
  },

  /** @param {GraphNode & { comfyClass: string }} node */
  nodeCreated(node) {
    const view = VIEWS[node.comfyClass];
    view?.add(node);
    if (view?.size) node.setSize(view.size);
  },
});
