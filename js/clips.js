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
 * A Load Blockout is known by its inputs. What other nodes make is known once a run has inspected it, and for as long
 * as nothing that it was made from changes.
 * @param {Place} source @returns {ClipState}
 */
export function clipOf(source) {
  const upstream = upstreamOf(source);
  const stamps = knownStamps(upstream);
  const token = tokenOf(upstream, stamps);
  const values = RECORDING_INPUTS.map((name) => [name, valueOf(source, name)]);
  const loaded = source.node.type === "AGRLoadBlockout" && values.every(([, value]) => value != null);
  return { clip: loaded ? Object.fromEntries(values) : (token ?? null), stamps, token };
}
