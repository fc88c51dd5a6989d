// Building the page. A string always becomes a text node, so nothing is ever parsed as HTML.

const SVG = "http://www.w3.org/2000/svg";
const PAGE_SIZE = 200;

/** The element with this id. */
export function byId(id) {
  return document.getElementById(id);
}

/** A new element. A function among the attributes is a listener, and empty values are left out. */
export function el(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  fill(node, ...children); // first, since under dir="auto" each new child costs a look at all
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value) node.setAttribute(name, value === true ? "" : value);
  }
  return node;
}

/** Replace a node's children. They may come in lists, and empty ones are left out. */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
}

/** Set a node's text. Text that is the same is left alone, so that a selection in it lasts. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Tell the elements around a node that the user has changed it, as a control would. */
export function reportInput(node) {
  node.dispatchEvent(new Event("input", { bubbles: true }));
}

/** A small button that submits no form. */
export function button(label, click, attributes = {}) {
  return el("button", { type: "button", class: "quiet small", click, ...attributes }, label);
}

/** One of the symbols in index.html. */
export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "use")).setAttribute("href", `#icon-${name}`);
  return svg;
}

/** A button that copies what `getText` gives. */
export function copyButton(getText, label = "Copy") {
  const node = button(label, async () => {
    node.textContent = (await copy(getText())) ? "Copied" : "Not copied";
    setTimeout(() => (node.textContent = label), 1500);
  });
  return node;
}

async function copy(text) {
  if (navigator.clipboard) {
    return navigator.clipboard.writeText(text).then(() => true, () => false);
  }
  // Beyond loopback, a page without HTTPS has only this older way.
  const supply = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", supply, { once: true });
  return document.execCommand("copy");
}

/**
 * A view of an array that grows. It shows a page of items at a time, however many there are.
 *
 * A view is `{node, update}`: `update` brings the node up to date, and a fixed view has none.
 */
export function growingList(items, makeView, className) {
  const views = [];
  let limit = PAGE_SIZE;
  const more = button("", () => {
    limit += PAGE_SIZE;
    update();
  });
  const node = el("div", { class: className }, more);

  function update() {
    while (views.length < Math.min(items.length, limit)) {
      views.push(makeView(items[views.length]));
      more.before(views.at(-1).node);
    }
    for (const view of views) view.update?.();
    const left = items.length - views.length;
    more.hidden = left === 0;
    setText(more, left ? `Show more (${left.toLocaleString("en")} left)` : "");
  }

  update();
  return { node, update };
}

/** A function that has `draw` called before the next frame, once however often it is asked. */
export function oncePerFrame(draw) {
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      draw();
    });
  };
}

/** A promise for the end of a pause. */
export function sleep(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}
