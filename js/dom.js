// Elements are built from nodes and never from markup, so what a user wrote can only be text.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string)} children
 * @returns {NoInfer<HTMLElementTagNameMap[Tag]>}
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {string} className @param {...(Node | string)} children */
export function box(className, ...children) {
  return element("div", { className }, ...children);
}

/** @param {string} text @param {string} title @param {() => unknown} onclick @param {string} [name] for an icon */
export function button(text, title, onclick, name) {
  return element("button", { type: "button", title, onclick, ariaLabel: name ?? null }, text);
}

/** @param {HTMLElement} control @param {boolean} pressed */
export function press(control, pressed) {
  control.ariaPressed = String(pressed);
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
