// The live caption and warnings, from the server's own builder.

import { box, element, messageOf } from "./dom.js";
import { ask } from "./host.js";

const PAUSE_MS = 200;
/** @type {Record<string, string>} */
const WORDS = { desc: "description", color: "colour", many: "“Many”", subjects: "The list of subjects" };

export class SpecReview {
  /** @param {(findings: Finding[], kinds: string[]) => void} reviewed @param {(field: string) => void} goTo */
  constructor(reviewed, goTo) {
    this.reviewed = reviewed;
    this.goTo = goTo;
    this.findings = element("div", { className: "agr-findings", role: "status", ariaLabel: "Checks" });
    this.caption = element("pre", { tabIndex: 0, ariaLabel: "Caption" });
    this.root = box(
      "agr-review",
      this.findings,
      element("details", {}, element("summary", {}, "Caption"), this.caption),
    );
    this.latest = 0;
  }

  /** @param {string} spec @param {string} style @param {Clip | null} clip @param {boolean} connected */
  async update(spec, style, clip, connected) {
    const turn = ++this.latest;
    const stale = () => turn !== this.latest;
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    try {
      /** @type {Review | false} */
      let review = !stale() && (await ask("caption", { spec, style, clip }));
      if (!review || stale()) return;
      const unchecked = connected
        ? "It is checked against the clip when you run."
        : "Connect a blockout to check it too.";
      this.show(review, style, review.checked ? "" : clip ? "Reading the clip…" : unchecked);
      if (review.checked || !clip) return;
      const why = await ask("inspect", { clip, unasked: true }).then(() => "", messageOf);
      review = !stale() && (await ask("caption", { spec, style, clip }));
      if (review && !stale()) this.show(review, style, why);
    } catch (error) {
      if (stale()) return;
      const faults = messageOf(error)
        .split("\n")
        .map((line) => {
          const [, field = "", message] = /^(?:spec: ((?:subjects\[\d+\]\.)?\w+(?= [im"]))?)? ?(.*)/s.exec(line) ?? [];
          return { field, message };
        });
      this.caption.textContent = "";
      this.findings.replaceChildren(...faults.map((fault) => this.line(fault, "agr-error")));
      this.reviewed(faults, []);
    }
  }

  /** @param {Review} review @param {string} style @param {string} unchecked why the clip had no part in it */
  show({ caption, findings, kinds }, style, unchecked) {
    const lines = findings.map((finding) => this.line(finding, "agr-warning"));
    if (!lines.length) lines.push(box("agr-good", unchecked ? "The wording is fine." : "The spec fits the clip."));
    if (unchecked) lines.push(box("agr-hint", unchecked));
    if (style.trim()) lines.push(box("agr-hint", "The node's style, below, replaces the spec's."));
    this.findings.replaceChildren(...lines);
    this.caption.textContent = caption;
    this.reviewed(findings, kinds);
  }

  /** @param {Finding} finding @param {string} className @returns {HTMLElement} */
  line({ field, message }, className) {
    if (!field) return box(className, message);
    const [, index, key] = /^(?:subjects\[(\d+)\]\.)?(.*)/.exec(field) ?? [];
    const name = `${index ? `Subject ${Number(index) + 1}'s ` : ""}${WORDS[key] ?? key}`;
    const link = element(
      "button",
      { type: "button", onclick: () => this.goTo(field) },
      name[0].toUpperCase() + name.slice(1),
    );
    return box(className, link, ` ${message}`);
  }
}
