// What each node said and gave when it last ran. It is kept by tab and node id, from the server's events: the page's
// own record goes to whichever tab is open, and is wiped by a change of tab.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { currentStamps } from "./files.js";
import { executionId, places, supplyOf, upstreamOf } from "./graph.js";
import { activeWorkflow } from "./host.js";

/** @type {WeakMap<Workflow, Map<string, NodeResult>>} */
const results = new WeakMap();
/** @type {Map<string, Run>} The runs that are queued or under way, by prompt id. */
const runs = new Map();
/** @type {Map<string, string>} The server's token for each blockout that a run inspected, by `clipKey`. */
const tokens = new Map();
/** Events are handled in order, and after the answer to Run, which a quick run can overtake. */
let turn = /** @type {Promise<unknown>} */ (Promise.resolve());

/** @param {Place} place @returns {NodeResult | undefined} */
export function resultOf(place) {
  const workflow = activeWorkflow();
  const result = workflow && results.get(workflow)?.get(executionId(place));
  return result?.type === place.node.type ? result : undefined;
}

/** Whether an input has changed since the node's result. @param {Place} place */
export function isOutdated(place) {
  const upstream = resultOf(place)?.upstream;
  return upstream !== undefined && upstream !== JSON.stringify(upstreamOf(place));
}

/** The token of a run that inspected this very blockout. @param {Upstream} upstream @param {unknown} stamps */
export function tokenOf(upstream, stamps) {
  return tokens.get(clipKey(upstream, stamps));
}

/** @param {Upstream} upstream @param {unknown} stamps */
function clipKey(upstream, stamps) {
  return JSON.stringify([upstream, stamps]);
}

/** @param {(type: string) => boolean} isOurs */
export function followRuns(isOurs) {
  const queuePrompt = api.queuePrompt;
  api.queuePrompt = (...request) => {
    const run = describeRun(isOurs);
    const answer = queuePrompt.apply(api, request);
    const settled = answer.catch((error) => error?.response ?? {});
    inTurn(async () => run && noteAnswer(run, await settled));
    return answer;
  };

  onEvent("agr_progress", (run, { node, phase, window, windows, seconds_left, messages }) => {
    const activity = phase ? { phase, window, windows, seconds_left } : undefined;
    update(run, node, { activity, messages, error: undefined });
  });
  onEvent("executed", noteOutput);
  onEvent("execution_error", (run, failure) => {
    const id = String(failure.node_id);
    const error = failure.exception_message.trim() || failure.exception_type;
    if (run.nodes.has(id)) update(run, id, { error, activity: undefined, output: undefined });
    const inView = run.workflow === activeWorkflow() && run.nodes.has(id) && isOnCanvas(id);
    // Our model patches also fail inside other packs' samplers.
    const fromUs = run.nodes.has(id) || failure.exception_type.includes("anygamerenderer.errors.");
    if (fromUs && !inView) app.extensionManager.toast.add({ severity: "error", summary: failure.node_type, detail: error });
  });
  for (const ending of ["execution_success", "execution_error", "execution_interrupted"]) {
    onEvent(ending, (_, { prompt_id }) => runs.delete(prompt_id));
  }
  keepFromThePage();
}

/** The page would put a node's text and pictures on whichever node has its id in the open tab. */
function keepFromThePage() {
  let speaking = "";
  api.addEventListener("agr_progress", ({ detail }) => (speaking = detail.node));
  const dispatch = api.dispatchCustomEvent;
  api.dispatchCustomEvent = (name, detail) => {
    if (name === "progress_text" && detail.nodeId === speaking) {
      speaking = "";
      return true;
    }
    const run = name === "executed" ? runs.get(detail.prompt_id) : undefined;
    if (run?.nodes.has(detail.node) && run.workflow !== activeWorkflow()) {
      inTurn(() => noteOutput(run, detail));
      return true;
    }
    return dispatch.call(api, name, detail);
  };
}

/** @param {Run} run @param {{ node: string, output: any }} event */
async function noteOutput(run, { node, output }) {
  if (!output) return;
  update(run, node, { output, messages: output.agr_messages ?? [], activity: undefined, error: undefined });
  const clip = run.nodes.get(node)?.clip;
  if (clip && output.agr_clip?.[0]) tokens.set(await clip, output.agr_clip[0]);
}

/** @param {string} id */
function isOnCanvas(id) {
  const place = [...places()].find((candidate) => executionId(candidate) === id);
  return place?.node.graph === app.canvas?.graph && !place?.node.flags.collapsed;
}

/** Our nodes in the open tab, as they are when Run is pressed. @param {(type: string) => boolean} isOurs */
function describeRun(isOurs) {
  const workflow = activeWorkflow();
  if (!workflow) return undefined;
  /** @type {Run} */
  const run = { workflow, nodes: new Map() };
  for (const place of places()) {
    const { type } = place.node;
    if (!isOurs(type)) continue;
    const source = ["AGRCaption", "AGRInspect"].includes(type) && supplyOf(place, "blockout").source;
    const made = source && upstreamOf(source);
    const clip = made ? currentStamps(made).then((stamps) => clipKey(made, stamps)) : undefined;
    run.nodes.set(executionId(place), { type, upstream: JSON.stringify(upstreamOf(place)), clip });
  }
  return run;
}

/** A run that was queued before the page was loaded. @param {string} promptId @returns {Promise<Run | undefined>} */
async function findRun(promptId) {
  const queue = await (await api.fetchApi("/queue")).json();
  const [, , prompt, extra] = queue.queue_running.find((/** @type {any[]} */ item) => item[1] === promptId) ?? [];
  const graphId = extra?.extra_pnginfo?.workflow?.id;
  const open = app.extensionManager.workflow?.openWorkflows ?? [];
  const workflow = graphId === app.rootGraph.id ? activeWorkflow() : open.find((tab) => tab.activeState?.id === graphId);
  if (!graphId || !workflow) return undefined;
  return { workflow, nodes: new Map(Object.keys(prompt).map((id) => [id, { type: prompt[id].class_type }])) };
}

/** @param {Run} run @param {QueueAnswer} answer */
function noteAnswer(run, { prompt_id, node_errors }) {
  if (prompt_id) runs.set(prompt_id, run);
  for (const id of run.nodes.keys()) {
    const reasons = (node_errors?.[id]?.errors ?? []).map(({ type, message, details, extra_info }) =>
      type === "custom_validation_failed" ? details.replace(`${extra_info?.input_name} - `, "") : `${message}: ${details}`,
    );
    if (reasons.length) update(run, id, { error: [...new Set(reasons)].join("\n"), messages: [] });
    else delete results.get(run.workflow)?.get(id)?.error;
  }
}

/** @param {Run} run @param {string} id @param {Partial<NodeResult>} change */
function update(run, id, change) {
  const node = run.nodes.get(id);
  if (!node) return;
  const ofTab = results.get(run.workflow) ?? new Map();
  results.set(run.workflow, ofTab);
  const earlier = ofTab.get(id);
  const kept = earlier?.type === node.type && earlier.upstream === node.upstream ? earlier : {};
  ofTab.set(id, { messages: [], ...kept, type: node.type, upstream: node.upstream, ...change });
}

/** @param {string} name @param {(run: Run, detail: any) => unknown} handle */
function onEvent(name, handle) {
  const listener = (/** @type {CustomEvent} */ { detail }) =>
    inTurn(async () => {
      const id = detail.prompt_id;
      // It is looked for at each event, since the first can come before a reloaded page has its tabs back.
      const run = runs.get(id) ?? (name === "agr_progress" ? await findRun(id) : undefined);
      if (!run) return;
      runs.set(id, run);
      await handle(run, detail);
    });
  api.addEventListener(name, listener);
}

/** @param {() => Promise<unknown>} work */
function inTurn(work) {
  turn = turn.then(work).catch(console.error);
}
