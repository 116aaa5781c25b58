// Stamps of the input files that nodes name. A stamp changes with its file, so panels follow content and not names.

import { ask } from "./host.js";

const LEAST_PAUSE_MS = 1500;
const FILE_NAME = /^[^\n]{1,1000}(\.\w{1,5}|\/)( \[\w+\])?$/;

/** @type {Map<string, string | null>} A missing file's is null. */
const stamps = new Map();
/** @type {Set<string>} The names that panels have asked about since the last poll. */
const wanted = new Set();
let polling = false;
let nextPoll = 0;

/** @param {Upstream} upstream @returns {string[]} */
function namesIn(upstream) {
  const values = Object.values(upstream).flatMap((node) => node.inputs);
  return values.filter((value) => typeof value === "string" && FILE_NAME.test(value.trim()));
}

/** As last heard from the server, or undefined until it has answered. @param {Upstream} upstream */
export function knownStamps(upstream) {
  const names = namesIn(upstream);
  for (const name of names) wanted.add(name);
  const known = names.every((name) => stamps.has(name));
  if (!known || Date.now() > nextPoll) poll();
  return known ? names.map((name) => stamps.get(name)) : undefined;
}

/** As they are now. @param {Upstream} upstream */
export async function currentStamps(upstream) {
  const names = namesIn(upstream);
  await fetchStamps(names);
  return names.map((name) => stamps.get(name));
}

/** @param {string[]} files */
async function fetchStamps(files) {
  if (!files.length) return;
  // While the server is away, the stamps stay as they were.
  const answer = await ask("stamps", { files }).catch(() => undefined);
  for (const [index, name] of files.entries()) {
    stamps.set(name, answer ? answer.stamps[index] : (stamps.get(name) ?? null));
  }
}

async function poll() {
  if (polling || document.hidden) return;
  polling = true;
  await Promise.resolve(); // so that every panel has had its turn to name files
  const began = Date.now();
  const names = [...wanted];
  wanted.clear();
  await fetchStamps(names);
  // A folder of thousands of pictures is slow to stamp, and is asked about less often.
  nextPoll = Date.now() + Math.max(LEAST_PAUSE_MS, 10 * (Date.now() - began));
  polling = false;
}
