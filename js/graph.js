// The graph as Run would send it: through subgraphs, reroutes, primitives and bypassed nodes.
// The page's own `graphToPrompt` cannot be polled, since it makes other packs' widgets upload and randomise.

import { app } from "../../scripts/app.js";

const SUBGRAPH_INPUT = "-10";
const MUTED = 2;
const BYPASSED = 4;
const MAX_HOPS = 200; // reroutes can be wired in a ring

/** @type {WeakMap<Graph, GraphNode>} The node through which each subgraph was last entered. */
const entrances = new WeakMap();

/** Several nodes can share a subgraph. Its panels speak of the one that the user opened. */
export function followSubgraphs() {
  app.canvas?.canvas.addEventListener("subgraph-opened", (event) => {
    const { subgraph, fromNode } = /** @type {CustomEvent} */ (event).detail;
    if (fromNode) entrances.set(subgraph, fromNode);
  });
}

/** Every node of the workflow. @param {Graph} graph @param {GraphNode[]} hosts @returns {Generator<Place>} */
export function* places(graph = app.rootGraph, hosts = []) {
  for (const node of graph.nodes) {
    yield { node, hosts };
    if (node.subgraph) yield* places(node.subgraph, [...hosts, node]);
  }
}

/** @param {GraphNode} node @returns {Place | undefined} */
export function placeOf(node) {
  const candidates = [...places()].filter((place) => place.node === node);
  const wasEntered = (/** @type {GraphNode} */ host) => !host.subgraph || (entrances.get(host.subgraph) ?? host) === host;
  return candidates.find(({ hosts }) => hosts.every(wasEntered)) ?? candidates[0];
}

/** The id by which the server knows a node, such as "12:6". @param {Place} place */
export function executionId({ node, hosts }) {
  return [...hosts, node].map((part) => part.id).join(":");
}

/** What an input gets: a widget's value, or another node's output. @param {Place} place @param {string} name */
export function supplyOf(place, name) {
  const slot = place.node.inputs.findIndex((input) => input.name === name);
  return supplyOfSlot(place, slot, 0);
}

/** An input's value, or undefined where it is known only in a run. @param {Place} place @param {string} name */
export function valueOf(place, name) {
  return supplyOf(place, name).widget?.value;
}

/** @param {Place} place @param {number} slot @param {number} hops @returns {Supply} */
function supplyOfSlot({ node, hosts }, slot, hops) {
  const input = node.inputs[slot];
  if (!input) return {};
  if (input.link == null) return { widget: node.getWidgetFromSlot(input) };
  return follow(node.graph?.getLink(input.link), node.graph, hosts, hops + 1);
}

/**
 * @param {Link | null | undefined} link @param {Graph | undefined} graph @param {GraphNode[]} hosts
 * @param {number} hops @returns {Supply}
 */
function follow(link, graph, hosts, hops) {
  if (!link || hops > MAX_HOPS) return {};
  const slot = link.origin_slot;
  if (String(link.origin_id) === SUBGRAPH_INPUT) {
    return supplyOfSlot({ node: hosts[hosts.length - 1], hosts: hosts.slice(0, -1) }, slot, hops);
  }
  const node = graph?.getNodeById(link.origin_id);
  if (!node || node.mode === MUTED) return {};
  if (node.mode === BYPASSED) {
    const fits = node.inputs.map((input) => input.type === node.outputs[slot].type);
    return supplyOfSlot({ node, hosts }, fits[slot] ? slot : fits.indexOf(true), hops);
  }
  if (node.subgraph) {
    const [inner] = node.subgraph.outputNode.slots[slot].getLinks();
    return follow(inner, node.subgraph, [...hosts, node], hops + 1);
  }
  if (node.type === "PrimitiveNode") return { widget: node.widgets?.[0] };
  if (node.isVirtualNode) return follow(node.getInputLink(slot), graph, hosts, hops + 1);
  return { source: { node, hosts }, slot };
}

/** A node and all that feeds it, as data. While this is the same, so is its result. @param {Place} place */
export function upstreamOf(place) {
  /** @type {Upstream} */
  const upstream = {};
  const waiting = [place];
  for (const next of waiting) {
    const id = executionId(next);
    if (id in upstream) continue;
    const inputs = next.node.inputs.map((_, index) => {
      const { widget, source, slot } = supplyOfSlot(next, index, 0);
      if (source) waiting.push(source);
      return source ? [executionId(source), slot] : widget?.value;
    });
    upstream[id] = { type: next.node.type, inputs };
  }
  return upstream;
}

/** The node whose input a subgraph's node shows. @param {Place} place @param {number} slot @returns {Promoted[]} */
export function promotedTo({ node, hosts }, slot) {
  const links = node.subgraph?.inputNode.slots[slot]?.getLinks() ?? [];
  return links.flatMap((link) => {
    const target = node.subgraph?.getNodeById(link.target_id);
    if (!target) return [];
    const place = { node: target, hosts: [...hosts, node] };
    return target.subgraph ? promotedTo(place, link.target_slot) : [{ place, name: target.inputs[link.target_slot].name }];
  });
}
