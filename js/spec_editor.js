// The widget of Caption's `spec`. Its value is the JSON text, which changes only when the user edits it.

import { box, button, element, messageOf, press } from "./dom.js";
import { addPanel, ask, blockoutSource, clipOf, hideRunText, recordChange, valueOf, watch } from "./host.js";
import { SpecForm } from "./spec_form.js";
import { SpecReview } from "./spec_review.js";
import { fillFrom, parseSpec, specText } from "./spec_text.js";

const MAX_BYTES = 1024 * 1024;

export class SpecEditor {
  /** @param {GraphNode} node @param {string} name @param {string} example */
  constructor(node, name, example) {
    this.node = node;
    this.name = name;
    this.text = this.example = example;
    this.wantsJson = false;
    /** @type {Choices | undefined} */
    this.choices = undefined;
    /** @type {SpecForm | undefined} */
    this.form = undefined;

    this.json = element("textarea", { className: "agr-json", ariaLabel: "Spec as JSON", spellcheck: false });
    this.json.oninput = () => {
      this.wantsJson = true;
      this.edit(this.json.value);
    };
    const picker = element("input", { type: "file", accept: ".json,.txt,application/json", hidden: true });
    picker.onchange = () => this.import(picker.files?.[0]).finally(() => (picker.value = ""));
    this.fillButton = button("Fill from the clip", "Find the blockout's colours. Your phrases stay", () => this.fill());
    this.fillButton.className = "agr-primary";
    this.jsonButton = button("JSON", "Edit the spec as text", () => this.toggle());
    const tools = box(
      "agr-row",
      this.fillButton,
      box("agr-space"),
      button("Import", "Open a spec.json", () => picker.click()),
      button("Export", "Save as spec.json", () => this.export()),
      this.jsonButton,
      picker,
    );
    this.notice = element("div", { className: "agr-notice", role: "status" });
    this.body = box("agr-body");
    this.body.onchange = recordChange;
    this.body.addEventListener("click", (event) => event.target instanceof HTMLButtonElement && recordChange());
    this.review = new SpecReview(
      (findings, kinds) => this.form?.mark(findings, kinds),
      (field) => (this.form?.controls.get(field) ?? this.json).focus(),
    );
    this.root = box("agr-editor", tools, this.notice, this.body, this.review.root);
    this.widget = addPanel(node, name, this.root, 240, {
      getMinHeight: () => (this.isLinked() ? 24 : 256),
      getMaxHeight: () => (this.isLinked() ? 24 : undefined),
      getValue: () => this.text,
      setValue: (/** @type {unknown} */ value) => this.load(typeof value === "string" ? value : JSON.stringify(value)),
    });
    this.draw();
    hideRunText(node, () => !this.isLinked() && valueOf(node, "style") !== undefined);
    watch(
      node,
      () => [this.isLinked(), valueOf(node, "style"), !blockoutSource(node), clipOf(blockoutSource(node))],
      () => this.refresh(),
    );
  }

  isLinked() {
    return valueOf(this.node, this.name) === undefined;
  }

  async refresh() {
    this.root.hidden = this.isLinked();
    this.check();
    if (this.choices) return;
    try {
      this.choices = await ask("options");
      this.draw();
      if (this.choices?.problem) this.say(this.choices.problem);
    } catch (error) {
      this.say(messageOf(error));
    }
  }

  check() {
    if (!this.node.graph || this.isLinked()) return;
    const source = blockoutSource(this.node);
    this.review.update(this.text, valueOf(this.node, "style") ?? "", clipOf(source), Boolean(source));
  }

  /** Text from outside the controls. @param {string} text */
  load(text) {
    if (text === this.text) return;
    this.text = text;
    this.say("");
    this.draw();
    this.check();
  }

  /** Text from the controls, which show it already. @param {string} text */
  edit(text) {
    this.widget.value = this.text = text;
    this.say("");
    this.check();
  }

  draw() {
    this.form = undefined;
    try {
      if (!this.wantsJson && this.choices) {
        const spec = parseSpec(this.text);
        this.form = new SpecForm(spec, this.choices, () => this.edit(specText(spec)));
      }
    } catch (error) {
      this.say(`${messageOf(error)} It stays as text until that is mended.`);
    }
    this.json.value = this.text;
    this.body.replaceChildren(this.form?.root ?? this.json);
    press(this.jsonButton, !this.form);
  }

  toggle() {
    this.wantsJson = Boolean(this.form);
    this.say("");
    this.draw();
    this.check();
  }

  /** @param {...(string | Node)} parts */
  say(...parts) {
    this.notice.replaceChildren(...parts.filter(Boolean));
  }

  /** @param {string} text @param {string} message */
  replace(text, message) {
    const before = this.text;
    const put = (/** @type {string} */ value) => {
      this.widget.value = value;
      this.say("");
      recordChange();
    };
    put(text);
    this.say(`${message} `, text !== before ? button("Undo", "Bring back the spec as it was", () => put(before)) : "");
  }

  async fill() {
    const loaders = this.node.graph?.nodes.filter((node) => node.type === "AGRLoadBlockout") ?? [];
    const source = blockoutSource(this.node) ?? (loaders.length === 1 ? loaders[0] : null);
    if (!source) return this.say("Connect a blockout to this node first.");
    this.say("Reading the clip…");
    try {
      /** @type {Inspection} */
      const found = await ask("inspect", { clip: clipOf(source) });
      const spec = parseSpec(this.text);
      const untouched = specText(spec) === specText(parseSpec(this.example));
      const colours = found.colors.map(({ color, many }) => (many ? `${color} (many)` : color)).join(", ");
      if (!colours) return this.say("No proxies were found. They need flat, saturated colours.");
      this.replace(specText(untouched ? found.spec : fillFrom(spec, found)), `Found ${colours}.`);
      this.check();
      [...(this.form?.root.querySelectorAll("textarea") ?? [])].find((input) => !input.value)?.focus();
    } catch (error) {
      this.say(messageOf(error));
    }
  }

  /** @param {File | undefined} file */
  async import(file) {
    if (!file) return;
    if (file.size > MAX_BYTES) return this.say(`${file.name} is larger than the limit of 1 MB. Is it the right file?`);
    const bytes = new Uint8Array(await file.arrayBuffer());
    const encoding =
      bytes[0] === 0xff || bytes[1] === 0 ? "utf-16le" : [0, 0xfe].includes(bytes[0]) ? "utf-16be" : "utf-8";
    try {
      const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
      this.replace(text.replace(/\r\n?/g, "\n"), `Imported ${file.name}.`);
    } catch {
      this.say(`${file.name} is not UTF-8 or UTF-16 text. Save it as UTF-8.`);
    }
  }

  export() {
    const href = URL.createObjectURL(new Blob([this.text.trimEnd(), "\n"], { type: "application/json" }));
    element("a", { href, download: "spec.json" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
}
