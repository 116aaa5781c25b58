// Display and editing only: without these scripts every node still runs, and gives the same result.

import { app } from "../../scripts/app.js";
import { addBlockoutPreview } from "./blockout_preview.js";
import { CompareView } from "./compare_view.js";
import { addPlanWidget, finishConform } from "./conform_editor.js";
import { element } from "./dom.js";
import { followSubgraphs } from "./graph.js";
import { noteLoading } from "./host.js";
import { addMessages } from "./messages.js";
import { refreshPanels, startPanels, watchNodes } from "./panel.js";
import { waitBeforeRuns } from "./pending.js";
import { addPictureView } from "./picture_view.js";
import { followRuns } from "./runs.js";
import { addSamplerMessages } from "./sampler_view.js";
import { addCaptionMessages, addPromotedEditors, addSpecWidget } from "./spec_widget.js";
import { settleUploads, withoutStockUpload } from "./upload.js";

const ROOM_FOR_MESSAGES = 90;

/** @type {Record<string, { size?: [number, number], add?: (node: GraphNode) => unknown }>} */
const VIEWS = {
  AGRCaption: { size: [520, 760], add: addCaptionMessages },
  AGRConform: { size: [1020, 900], add: finishConform },
  AGRInspect: { size: [1200, 820], add: (node) => addPictureView(node, "contact sheet") },
  AGRScore: { size: [760, 620], add: (node) => addPictureView(node, "timeline") },
  AGRLoadBlockout: { size: [400, 540], add: addBlockoutPreview },
  AGRCompare: { size: [560, 580], add: (node) => new CompareView(node) },
  AGRDeliver: { size: [400, 720], add: addMessages },
  AGRSampler: { size: [400, 780], add: addSamplerMessages },
};

/** @type {Set<string>} */
const ourTypes = new Set();

document.head.append(element("link", { rel: "stylesheet", href: new URL("style.css", import.meta.url).href }));

app.registerExtension({
  name: "AnyGameRenderer",

  getCustomWidgets: () => ({
    /** @param {GraphNode} node @param {string} name @param {[string, { default: string }]} input */
    AGR_SPEC: (node, name, input) => ({ widget: addSpecWidget(node, name, input[1].default), minWidth: 400 }),
    /** @param {GraphNode} node @param {string} name */
    AGR_PLAN: (node, name) => ({ widget: addPlanWidget(node, name), minWidth: 700 }),
  }),

  /** @param {unknown} _ @param {any} definition */
  beforeRegisterNodeDef(_, definition) {
    if (definition.category === "AnyGameRenderer") ourTypes.add(definition.name);
    // The socket stays a STRING, and the value keeps its place.
    if (definition.name === "AGRCaption") definition.input.required.spec[1].widgetType = "AGR_SPEC";
    if (definition.name === "AGRConform") definition.input.required.plan[1].widgetType = "AGR_PLAN";
    if (definition.name === "AGRLoadBlockout") withoutStockUpload(definition);
  },

  /** @param {GraphNode & { comfyClass: string }} node */
  nodeCreated(node) {
    if (!ourTypes.has(node.comfyClass)) return;
    const [width, height] = node.size;
    const { add, size } = VIEWS[node.comfyClass] ?? {};
    if (add) add(node);
    else addMessages(node, undefined, "spare");
    node.setSize(size ?? [Math.max(width, 360), height + ROOM_FOR_MESSAGES]);
  },

  setup() {
    followSubgraphs();
    followRuns((type) => ourTypes.has(type));
    watchNodes(addPromotedEditors);
    waitBeforeRuns();
    startPanels(settleUploads);
  },

  beforeConfigureGraph: noteLoading,
  afterConfigureGraph: refreshPanels,
});
