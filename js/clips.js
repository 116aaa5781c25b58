// The blockout that a node makes or gets, in the terms in which the server can find it.

import { knownStamps } from "./files.js";
import { supplyOf, upstreamOf, valueOf } from "./graph.js";
import { tokenOf } from "./runs.js";

const RECORDING_INPUTS = ["file", "start", "duration", "size", "fit", "fps"];

/** The node that feeds a node's `blockout`. @param {Place} place */
export function blockoutSource(place) {
  return supplyOf(place, "blockout").source;
}

/**
 * A Load Blockout is known by its inputs, and so is a Conform of one. What other nodes make is known once a run has
 * inspected it, and for as long as nothing that it was made from changes.
 * @param {Place} source @returns {ClipState}
 */
export function clipOf(source) {
  const upstream = upstreamOf(source);
  const stamps = knownStamps(upstream);
  const token = tokenOf(upstream, stamps);
  return { clip: loaderInputs(source) ?? conformInputs(source) ?? token ?? null, stamps, token };
}

/** The Load Blockout that feeds a Conform. @param {Place} place */
export function recordingOf(place) {
  const { source } = supplyOf(place, "recording");
  const clip = source && loaderInputs(source);
  return source && clip ? { clip, stamps: knownStamps(upstreamOf(source)) } : {};
}

/** @param {Place} place */
function loaderInputs(place) {
  const values = RECORDING_INPUTS.map((name) => [name, valueOf(place, name)]);
  const loaded = place.node.type === "AGRLoadBlockout" && values.every(([, value]) => value != null);
  return loaded ? Object.fromEntries(values) : undefined;
}

/** @param {Place} place */
function conformInputs(place) {
  if (place.node.type !== "AGRConform") return undefined;
  const { clip } = recordingOf(place);
  const plan = valueOf(place, "plan");
  const hasMasks = place.node.inputs.some(({ type, link }) => type === "MASK" && link != null);
  return clip && plan != null && !hasMasks ? { recording: clip, plan } : undefined;
}
