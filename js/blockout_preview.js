// What Load Blockout will make of its recording, before anything is run. The server draws the frames, so a folder of
// pictures or a codec that the browser lacks shows too.

import { box, element, messageOf } from "./dom.js";
import { addPanel, ask, clipOf, hideRunText, watch } from "./host.js";

const HEIGHT = 130;

/** @param {GraphNode} node */
export function addBlockoutPreview(node) {
  const root = element("div", { className: "agr-preview", role: "status", ariaLabel: "What the model will see" });
  addPanel(node, "plan", root, HEIGHT, { getMaxHeight: () => HEIGHT + 16 });
  hideRunText(node, () => clipOf(node) instanceof Object);
  let latest = 0;

  async function update() {
    const [turn, clip] = [++latest, clipOf(node)];
    const waiting = [box("agr-hint", "An input comes from another node, so the result is known once it runs.")];
    const content =
      clip instanceof Object
        ? await ask("plan", { clip }).then(describe, (error) => [box("agr-error", messageOf(error))])
        : waiting;
    if (turn === latest) root.replaceChildren(...content);
  }
  watch(node, () => clipOf(node), update);
}

/** @param {Plan} plan */
function describe({ summary, windows, window, one_pass, warnings, thumbnails }) {
  const split = `${windows} windows of ${window} frames`;
  const passes = windows === 1 ? "One window" : one_pass ? `One window if memory allows, or else ${split}` : split;
  const pictures = thumbnails.map(({ frame, url }) =>
    element("img", { src: url, alt: `Frame ${frame}`, title: `Frame ${frame}` }),
  );
  return [
    box("agr-strip", ...pictures),
    box("", element("strong", {}, `Becomes ${summary}. `), `${passes}.`),
    ...warnings.map((warning) => box("agr-warning", warning)),
  ];
}
