// Conform's editor. The value is the plan's JSON text, and it is blank, which means automatic, until the user edits.

import { recordingOf } from "./clips.js";
import { candidateRows, menu, planRows } from "./conform_list.js";
import { ConformStage, frameOf } from "./conform_stage.js";
import { box, button, element, messageOf, press } from "./dom.js";
import { supplyOf } from "./graph.js";
import { ask, recordChange, Refusal } from "./host.js";
import { addMessages } from "./messages.js";
import { Panel } from "./panel.js";
import { holdRunsFor } from "./pending.js";
import { resultOf } from "./runs.js";

const FPS = 24;
const HEIGHT = 250;
/** Each tool's hint, after its action if the server works that out. @type {Record<string, [string | null, string]>} */
const TOOLS = {
  Pick: ["pick", "Click an entity, or drag a box around it, to colour all like it. Click a coloured one to leave it grey."],
  "Pick one": ["alone", "Click an entity, or drag a box around it, to give it a colour of its own."],
  Add: ["add", "Click a part that an entity lacks, or drag a box around it."],
  Subtract: ["subtract", "Click what is no part of an entity, or drag a box over it."],
  Crop: [null, "Drag a box around the part to keep."],
  Hide: [null, "Drag a box over HUD that keeps its place."],
  Erase: [null, "Click HUD that moves about, such as a health bar. All of that colour goes."],
};

/** @type {WeakMap<GraphNode, ConformEditor>} */
const editors = new WeakMap();

/** @param {GraphNode} node @param {string} name */
export function addPlanWidget(node, name) {
  let value = "";
  const isLinked = () => node.inputs.find((input) => input.name === name)?.link != null;
  const editor = new ConformEditor((text) => (panel.widget.value = text));
  const panel = new Panel(node, name, editor.root, HEIGHT, {
    getValue: () => value,
    setValue: (/** @type {unknown} */ given) => (value = typeof given === "string" ? given : JSON.stringify(given)),
  });
  panel.watch(
    (place) => ({ ...recordingOf(place), masked: maskedColours(place), text: isLinked() ? undefined : value }),
    (state) => editor.load(state),
  );
  // A run follows the whole clip, so it leaves better masks and more doubts.
  panel.watch(
    (place) => (resultOf(place)?.activity ? null : resultOf(place)?.messages),
    (messages) => messages?.length && editor.view && editor.showAgain(),
  );
  panel.watch(
    () => node.inputs.map(({ pos }) => pos), // which a workflow that is loaded replaces
    () => tuckMasksAway(node),
  );
  editors.set(node, editor);
  return panel.widget;
}

/**
 * The MASK sockets go side by side, in the rows that the outputs take anyway. style.css does so in Nodes 2.0.
 * None is removed, since a pasted link knows its socket only by its index.
 * @param {GraphNode} node
 */
function tuckMasksAway(node) {
  for (const [index, input] of node.inputs.filter(({ type }) => type === "MASK").entries()) {
    input.pos = [170 + 150 * Math.floor(index / 3), 14 + 20 * (index % 3)];
  }
}

/** The colours whose MASK inputs are connected. @param {Place} place */
function maskedColours(place) {
  const connected = place.node.inputs.filter(({ type, name }) => type === "MASK" && supplyOf(place, name).source);
  return connected.map(({ name }) => name.replace(/_mask$/, "").replace("_", "-"));
}

/** Lays out the sockets, and adds a run's messages, but for those that the editor shows already. @param {GraphNode} node */
export function finishConform(node) {
  tuckMasksAway(node);
  addMessages(node, (level, outdated) => {
    const isLive = Boolean(editors.get(node)?.view);
    return isLive && level !== "activity" && (level !== "error" || outdated);
  });
}

/** A function that runs `work`, or runs it once more when it ends: the server is asked one thing at a time. @param {() => Promise<void>} work */
function oneAtATime(work) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    while (wanted) {
      wanted = false;
      await work();
    }
    running = false;
  };
}

class ConformEditor {
  /** @param {(text: string) => void} write */
  constructor(write) {
    this.write = write;
    /** @type {string | undefined} Undefined where the plan comes from another node. */
    this.text = "";
    /** @type {object | undefined} */
    this.clip = undefined;
    this.stamps = "";
    /** @type {string[]} */
    this.masked = [];
    /** @type {ConformView | undefined} */
    this.view = undefined;
    /** @type {Choices["colors"]} */
    this.swatches = {};
    /** The frame in the pictures, which lags behind the scrubber. */
    this.shownFrame = 0;
    this.tool = "Pick";
    /** The colour that a click gives. Blank lets the server choose. */
    this.colour = "";
    /** The question for which the whole clip was last read. */
    this.read = "";
    /** Edits are made in order, each on the plan that the last one left. */
    this.edits = Promise.resolve(true);
    this.showFrame = oneAtATime(() => this.fetchFrame());
    this.readWhole = oneAtATime(() => this.fetchWhole());

    this.before = new ConformStage("The recording", (place) => this.pointed(place));
    this.after = new ConformStage("The blockout", (place) => this.pointed(place));
    this.pictures = box("agr-pair", this.before.root, this.after.root);
    this.scrubber = element("input", { type: "range", min: "0", max: "0", value: "0", ariaLabel: "Frame" });
    this.scrubber.oninput = this.showFrame;
    this.counter = box("agr-counter");
    this.toolButtons = Object.entries(TOOLS).map(([name, [, hint]]) => button(name, hint, () => this.choose(name)));
    this.colourMenu = box("");
    this.automatic = button("Automatic", "Forget your corrections, and use the automatic plan", () => this.put(""));
    const byColour = button("By colour", "Find every entity by its colour, with no model", () => this.edit(withoutModel, "colour"));
    this.json = element("textarea", { className: "agr-json", ariaLabel: "Plan as JSON", spellcheck: false, hidden: true });
    this.json.wrap = "off"; // the recording's identity is one long line
    this.json.oninput = () => this.write((this.text = this.json.value));
    this.json.onchange = () => this.put(this.json.value);
    const jsonButton = button("JSON", "Edit the plan as text", () => {
      this.json.hidden = !this.json.hidden;
      this.rows.hidden = !this.json.hidden;
      press(jsonButton, !this.json.hidden);
    });
    this.hint = box("agr-hint");
    this.problem = element("div", { role: "alert" });
    this.rows = box("agr-form");
    this.numbers = element("div", { className: "agr-form", role: "group", ariaLabel: "Numbered things" });
    this.doubts = element("div", { className: "agr-form", role: "status", ariaLabel: "Doubts" });
    this.summary = element("div", { className: "agr-summary", role: "status", ariaLabel: "Result" });
    this.root = box(
      "agr-conform",
      box("agr-screen", this.pictures, box("agr-row", this.scrubber, this.counter)),
      box(
        "agr-side",
        box("agr-row agr-wrap", ...this.toolButtons, this.colourMenu),
        this.hint,
        box("agr-body agr-form", this.problem, this.doubts, this.rows, this.json, this.numbers, this.summary),
        box("agr-row agr-wrap", this.automatic, byColour, jsonButton),
      ),
    );
    this.choose("Pick");
  }

  get frame() {
    return Number(this.scrubber.value);
  }

  get question() {
    return { clip: this.clip, plan: this.text, masked: this.masked };
  }

  get isTyping() {
    return document.activeElement === this.json;
  }

  /** What an answer depends on, but for the frame. */
  get key() {
    return JSON.stringify([this.question, this.stamps]);
  }

  /** @param {string} tool */
  choose(tool) {
    this.tool = tool;
    this.hint.textContent = TOOLS[tool][1];
    for (const each of this.toolButtons) press(each, each.textContent === tool);
  }

  /** @param {{ clip?: object, stamps?: unknown, masked: string[], text?: string }} state what the graph holds */
  load({ clip, stamps, masked, text }) {
    this.masked = masked;
    this.clip = clip;
    this.stamps = JSON.stringify(stamps);
    this.text = text;
    this.json.value = text ?? "";
    this.automatic.disabled = !text?.trim();
    if (text === undefined) this.blank("The plan comes from another node.");
    else if (!clip) this.blank("To click on the recording, connect a Load Blockout (AGR). Or write the plan as JSON.");
    else if (stamps) this.showFrame();
  }

  /** @param {string} message @param {string} [className] */
  blank(message, className = "agr-hint") {
    this.view = undefined;
    // While the user types, the pictures only dim, so that the box stays where it is.
    this.pictures.hidden ||= !this.isTyping;
    this.pictures.ariaBusy = String(this.isTyping);
    this.problem.replaceChildren(box(className, message));
    for (const part of [this.rows, this.numbers, this.doubts, this.summary]) part.replaceChildren();
  }

  async fetchFrame() {
    if (!this.clip || this.text === undefined) return;
    const { key, frame } = this;
    this.pictures.ariaBusy = "true";
    if (!this.view) this.problem.replaceChildren(box("agr-hint", "Looking at the recording… SAM 2 takes a while for each shot."));
    try {
      if (!this.colourMenu.hasChildNodes()) await this.offerColours();
      const view = await ask("conform_frame", { ...this.question, frame });
      if (key !== this.key) return;
      this.draw(view, Math.min(frame, view.frames - 1));
      this.readWhole();
    } catch (error) {
      if (key !== this.key) return;
      if (error instanceof Refusal && error.faults) this.offerFreshStart(error.message);
      else this.blank(`${messageOf(error)}${this.text ? " Automatic starts again." : ""}`, "agr-error");
    }
  }

  showAgain() {
    this.read = "";
    this.showFrame();
  }

  /** @param {number} seconds */
  goTo(seconds) {
    this.scrubber.value = String(frameOf(seconds));
    this.showFrame();
  }

  /** @param {string} refusal why the plan is not for this recording */
  offerFreshStart(refusal) {
    this.blank(refusal, "agr-error");
    const afresh = button("Start afresh", "Forget those corrections, and use this recording's automatic plan", () => this.put(""));
    afresh.className = "agr-primary";
    this.problem.append(box("agr-row agr-remedy", afresh));
  }

  async offerColours() {
    this.swatches = (await ask("options")).colors;
    const options = { "": "Any colour", ...Object.fromEntries(Object.keys(this.swatches).map((name) => [name, name])) };
    this.colourMenu.replaceChildren(menu("Colour of the next pick", options, "", (name) => (this.colour = name)));
  }

  async fetchWhole() {
    const { key } = this;
    if (this.read === key || !this.view) return;
    this.read = key;
    this.summary.textContent = "Following the entities through the clip…";
    const answer = await ask("conform_whole", this.question).catch((error) => ({ note: messageOf(error) }));
    if (key !== this.key) return;
    this.summary.textContent = answer.summary ?? answer.note;
    if (answer.summary) this.showFrame();
  }

  /** @param {ConformView} view @param {number} frame */
  draw(view, frame) {
    const isNew = JSON.stringify(view.plan) !== JSON.stringify(this.view?.plan);
    const isRenumbered = JSON.stringify(view.candidates) !== JSON.stringify(this.view?.candidates);
    this.view = view;
    this.pictures.hidden = false;
    this.pictures.ariaBusy = "false";
    this.pictures.classList.toggle("agr-upright", view.before.span[3] > view.before.span[2]);
    this.before.show(view.before);
    this.before.mark(view, frame, this.swatches);
    this.after.show(view.after);
    this.shownFrame = frame;
    this.scrubber.max = String(view.frames - 1);
    this.counter.textContent = `${(frame / FPS).toFixed(2)} s`;
    if (!this.text?.trim() && !this.isTyping) this.json.value = planText(view.plan);
    this.doubts.replaceChildren(
      ...view.warnings.map((warning) => box("agr-warning", warning)),
      ...view.doubts.map((doubt) => this.doubtLine(doubt)),
    );
    if (isRenumbered) this.numbers.replaceChildren(...this.numberRows(view));
    if (!isNew) return;
    this.problem.replaceChildren();
    this.rows.replaceChildren(...planRows(view.plan, this.swatches, (change) => this.edit(change)));
  }

  /** @param {ConformView} view */
  numberRows({ candidates }) {
    const find = () => this.request({ find: this.view?.plan.proxies.some(({ segment }) => segment === "colour") ? "colour" : "auto" });
    if (!candidates.length) return [box("agr-row", button("Find things", "Number what may be an entity", find))];
    return candidateRows(candidates, this.swatches, (seconds) => this.goTo(seconds), (choice) => this.request(choice));
  }

  /** @param {Doubt} doubt */
  doubtLine({ message, seconds, during }) {
    const time = seconds ?? during?.[0];
    const line = time == null ? box("", message) : button(message, "Go to that frame", () => this.goTo(time));
    line.className = "agr-warning";
    return line;
  }

  /** @param {Spot} spot a click, or a dragged box */
  pointed(spot) {
    const { shownFrame: frame, tool } = this;
    const { x, y, width, height } = spot;
    const [action] = TOOLS[tool];
    if (action) this.request({ frame, click: spot, action, color: this.colour || null });
    else if (tool === "Erase") this.edit(({ erase }) => erase.push({ ...spot, time: Number((frame / FPS).toFixed(3)) }));
    else if (!width || !height) return;
    else if (tool === "Crop") this.edit((plan) => (plan.crop = [x, y, width, height]));
    else this.edit(({ hide }) => hide.push([x, y, width, height]));
  }

  /** @param {object} change one that the server makes */
  request(change) {
    this.inTurn(async () => (await ask("conform_plan", { ...this.question, ...change })).plan);
  }

  /**
   * A change is kept only if the server accepts the plan with it.
   * @param {(plan: ConformPlan) => unknown} change @param {string} [find] how the automatic plan is made
   */
  edit(change, find) {
    this.inTurn(async () => {
      const { plan } = await ask("conform_plan", { ...this.question, find });
      change(plan);
      return (await ask("conform_plan", { clip: this.clip, plan: JSON.stringify(plan) })).plan;
    });
  }

  /** @param {() => Promise<ConformPlan>} change */
  inTurn(change) {
    this.pictures.ariaBusy = "true";
    this.edits = this.edits.then(async () => {
      const { key } = this;
      try {
        const plan = await change();
        if (key === this.key) this.put(planText(plan));
        return true;
      } catch (error) {
        this.problem.replaceChildren(box("agr-error", messageOf(error)));
        this.pictures.ariaBusy = "false";
        return false;
      }
    });
    holdRunsFor(this.edits);
  }

  /** @param {string} text */
  put(text) {
    this.text = text;
    this.write(text);
    recordChange();
    this.showFrame();
  }
}

/** @param {ConformPlan} plan */
function withoutModel({ proxies }) {
  for (const proxy of proxies) if (proxy.segment !== "mask") Object.assign(proxy, { segment: "colour", add: [], subtract: [] });
}

/** @param {ConformPlan} plan */
function planText(plan) {
  return JSON.stringify(plan, null, 2).replace(/\[\n[\d\s,.-]+\]/g, (numbers) => JSON.stringify(JSON.parse(numbers)));
}
