// Views of text, data and files. None of them is ever run, fetched or opened.

import { codeBlock, jsonBlock } from "./code.js";
import { button, copyButton, el, fill, growingList, icon } from "./dom.js";
import { isMarkdown, markdownView } from "./markdown.js";
import { size, visible } from "./words.js";

// Long text is cut into blocks, so that a new chunk makes the browser lay out only the last.
const BLOCK = 2_000; // characters, from which the next line begins a block
const LONGEST_BLOCK = 8_000;
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"]; // SVG can hold scripts
const TEXTS = /^text\/|[/+](json|xml)$/;

/** A view of a list of parts, which may grow. Text is Markdown while `isRaw()` is false. */
export function partsView(parts, isRaw) {
  return growingList(parts, (part) => partView(part, isRaw), "parts");
}

function partView(part, isRaw) {
  if ("text" in part) return textView(part, isRaw);
  if ("data" in part) return { node: jsonBlock("Data", part.data) };
  return { node: fileView(part) };
}

function textView(part, isRaw) {
  const node = el("div", { class: "text" });
  let kind;
  let view;
  function update() {
    const wanted = !isRaw() && isMarkdown(part.text) ? markdownView : rawView;
    if (kind !== wanted) {
      kind = wanted;
      view = kind(part);
      fill(node, view.node);
    }
    view.update();
  }
  return { node, update };
}

function rawView(part) {
  const node = el("div", { class: "raw" });
  let start = 0; // of the last block
  let shown = 0;
  const newBlock = () => node.appendChild(el("div", { dir: "auto" }, new Text()));
  let block = newBlock();

  function update() {
    const text = part.text;
    if (shown === text.length) return;
    for (let end = blockEnd(text, start); end; end = blockEnd(text, start)) {
      block.textContent = text.slice(start, end);
      block = newBlock();
      start = shown = end;
    }
    block.firstChild.appendData(text.slice(shown));
    shown = text.length;
  }

  return { node, update };
}

/** Where the block that begins at `start` ends, or 0 if it can take more. */
function blockEnd(text, start) {
  const longest = text.slice(start, start + LONGEST_BLOCK);
  const lineEnd = longest.indexOf("\n", BLOCK);
  if (lineEnd !== -1) return start + lineEnd + 1;
  if (longest.length < LONGEST_BLOCK) return 0;
  const wordEnd = longest.lastIndexOf(" ");
  if (wordEnd > BLOCK) return start + wordEnd + 1;
  return start + longest.replace(/[\ud800-\udbff]$/, "").length; // not within a surrogate pair
}

function fileView({ raw, url, filename, mediaType = "" }) {
  const name = visible(filename ?? "Unnamed file");
  const type = mediaType.split(";")[0].trim().toLowerCase();
  const isHere = raw !== undefined;
  const facts = [visible(type), isHere ? size(byteLength(raw)) : visible(url)];
  const row = el(
    "div",
    { class: "file-row" },
    icon("file"),
    el("div", {}, el("strong", {}, name), el("small", {}, facts.filter(Boolean).join(" · "))),
    isHere ? button("Download", () => download(raw, name)) : copyButton(() => url, "Copy URL"),
  );
  return el("div", { class: "file" }, row, isHere && preview(raw, type, name));
}

function preview(raw, type, name) {
  if (PICTURES.includes(type)) {
    const error = (event) => event.target.remove();
    return el("img", { src: `data:${type};base64,${raw}`, alt: name, error });
  }
  if (!TEXTS.test(type)) return null;
  const details = el("details", {}, el("summary", {}, "Show as text"));
  const show = () => {
    details.append(codeBlock(name, new TextDecoder().decode(bytes(raw)), "plain"));
  };
  details.addEventListener("toggle", show, { once: true });
  return details;
}

function download(raw, name) {
  // A blob's URL has this page's origin. With this type, the browser can only save it.
  const href = URL.createObjectURL(new Blob([bytes(raw)], { type: "application/octet-stream" }));
  el("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

function bytes(base64) {
  const binary = atob(base64);
  return new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
}

function byteLength(base64) {
  const padding = base64.slice(-2).split("=").length - 1;
  return (base64.length / 4) * 3 - padding;
}
