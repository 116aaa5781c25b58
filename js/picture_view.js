// The picture that Inspect or Score made, and under Inspect's its draft spec.

import { box, button, element } from "./dom.js";
import { fileUrl } from "./host.js";
import { addMessages } from "./messages.js";
import { Panel } from "./panel.js";
import { resultOf } from "./runs.js";

/** @param {GraphNode} node @param {string} name what the picture is called */
export function addPictureView(node, name) {
  const root = box("agr-result");
  new Panel(node, "result", root, 160).watch(
    (place) => {
      const output = resultOf(place)?.output;
      return { file: output?.images?.[0], draft: output?.agr_draft?.[0] };
    },
    ({ file, draft }) => {
      const hint = box("agr-hint", `Run the workflow to see the ${name} here.`);
      root.replaceChildren(file ? picture(fileUrl(file), name) : hint, draft ? draftView(draft) : "");
    },
  );
  addMessages(node);
  // The page's own preview, in Nodes 2.0 and in the classic renderer.
  node.hideOutputImages = true;
  node.onDrawBackground = () => {};
}

/** @param {string} url @param {string} name */
function picture(url, name) {
  const image = element("img", { src: url, alt: `The ${name}`, draggable: false });
  return element("a", { href: url, target: "_blank", title: "Open it at full size" }, image);
}

/** @param {string} draft */
function draftView(draft) {
  const text = element("pre", { tabIndex: 0, ariaLabel: "Draft spec" }, draft);
  const copy = button("Copy", "Copy it, for Caption's JSON", () => {
    getSelection()?.selectAllChildren(text);
    navigator.clipboard?.writeText(draft); // which a page on another machine's plain HTTP lacks
  });
  return box("agr-draft", box("agr-row", element("strong", {}, "Draft spec"), box("agr-space"), copy), text);
}
