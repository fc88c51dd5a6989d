// The Markdown that models write, as elements. Links, images and HTML stay as they were written.
//
// A block's reader takes the lines and the place of its first, and gives `[node, end]`.

import { codeBlock } from "./code.js";
import { el } from "./dom.js";

const LONGEST = 100_000; // characters; a longer text would be slow to draw
const DEEPEST = 8; // of lists and quotes
const WIDEST = 100; // columns; a browser takes seconds to lay out thousands
const SIGNS = /[*`|]|~~|\b_|^ *(#+|>|[-+]|\d+[.)]) |^---/m;
const FENCE = /^ *(`{3,}|~{3,})([^`~]*)$/;
const HEADING = /^(#{1,6}) +(?=\S)/;
const RULE = /^(-{3,}|\*{3,})\s*$/;
const QUOTE = /^> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +(?=\S)/;
const TABLE_RULE = /^ *:?-+:? *$/;
// The lengths are bounded, so that marks without a partner cost little.
const SPAN = new RegExp(
  [
    /\\(?<escaped>[*_`|#~])/,
    /(?<ticks>`{1,3})(?<code>[^`].{0,500}?)\k<ticks>/,
    /(?<![\w*])\*\*(?<strong>\S.{0,500}?)(?<=\S)\*\*(?!\*)/,
    /~~(?<del>\S.{0,500}?)(?<=\S)~~/,
    // Not in 2*3*4, snake_case, COUNT(*) or a path.
    /(?<![\w*/])(?<mark>[*_])(?<em>[^\s*_),./].{0,500}?)(?<![\s*_\\])\k<mark>(?![\w*])/,
  ].map((pattern) => pattern.source).join("|"),
  "gs",
);

/** Whether a text may look different as Markdown, and is short enough to be shown so. */
export function isMarkdown(text) {
  return text.length <= LONGEST && SIGNS.test(text);
}

/** A view of a text part, which may grow. */
export function markdownView(part) {
  const node = el("div", { class: "markdown" });
  let shown = 0;
  let start = 0; // the line from which more text can still change the blocks
  let open = []; // those blocks

  function update() {
    if (shown === part.text.length) return;
    shown = part.text.length;
    for (const block of open) block.node.remove();
    const fresh = blocks(part.text.split(/\r?\n/), 0, start);
    for (const block of fresh) node.append(block.node);
    open = fresh.slice(-2); // half a line may turn out to belong to the block before it
    start = open[0]?.start ?? start;
  }

  return { node, update };
}

function blocks(lines, depth, from = 0) {
  const found = [];
  let start = endOf(lines, from, isBlank);
  while (start < lines.length) {
    const read = (depth < DEEPEST && readerAt(lines, start)) || paragraph;
    const [node, end] = read(lines, start, depth);
    found.push({ node, start });
    start = endOf(lines, end, isBlank);
  }
  return found;
}

function readerAt(lines, at) {
  if (FENCE.test(lines[at])) return fenced;
  if (HEADING.test(lines[at])) return heading;
  if (RULE.test(lines[at])) return () => [el("hr"), at + 1];
  if (QUOTE.test(lines[at])) return quote;
  if (ITEM.test(lines[at])) return list;
  const isHead = hasCells(lines[at]) && hasCells(lines[at + 1]);
  return isHead && cells(lines[at + 1]).every((cell) => TABLE_RULE.test(cell)) ? table : null;
}

function paragraph(lines, start) {
  const end = endOf(lines, start + 1, (line, at) => !isBlank(line) && !readerAt(lines, at));
  return [el("p", { dir: "auto" }, spans(lines.slice(start, end).join("\n"))), end];
}

function fenced(lines, start) {
  const [, fence, info] = FENCE.exec(lines[start]);
  const end = endOf(lines, start + 1, (line) => !line.trim().startsWith(fence));
  const code = lines.slice(start + 1, end).join("\n");
  const language = info.trim();
  const kind = ["json", "python"].includes(language) ? language : "plain";
  return [codeBlock(language || "Code", code, kind), end + 1];
}

function heading(lines, start) {
  const [marker, hashes] = HEADING.exec(lines[start]);
  const level = Math.min(hashes.length + 2, 6); // the page has the first two
  return [el(`h${level}`, { dir: "auto" }, spans(lines[start].slice(marker.length))), start + 1];
}

function quote(lines, start, depth) {
  const end = endOf(lines, start, (line) => QUOTE.test(line));
  const inner = lines.slice(start, end).map((line) => line.replace(QUOTE, ""));
  return [el("blockquote", {}, nested(inner, depth)), end];
}

function list(lines, start, depth) {
  const [, margin, first] = ITEM.exec(lines[start]);
  const items = [];
  const isInner = (line) => isBlank(line) || indent(line) > margin.length + 1;
  let at = start;
  while (true) {
    const [marker, , number] = ITEM.exec(lines[at] ?? "") ?? [];
    if (!marker || Boolean(number) !== Boolean(first)) break;
    const end = endOf(lines, at + 1, isInner);
    const dedent = (line) => line.slice(Math.min(indent(line), marker.length));
    const inner = [lines[at].slice(marker.length), ...lines.slice(at + 1, end).map(dedent)];
    items.push(el("li", {}, nested(inner, depth)));
    at = end;
  }
  return [el(first ? "ol" : "ul", { start: first }, items), at];
}

function table(lines, start) {
  const end = endOf(lines, start + 2, hasCells);
  const sides = cells(lines[start + 1]).map((rule) => {
    return rule.endsWith(":") && (rule.startsWith(":") ? "center" : "right");
  });
  const row = (tag, line) => {
    const cell = (text, index) => el(tag, { class: sides[index] }, spans(text));
    return el("tr", {}, cells(line).map(cell));
  };
  const body = lines.slice(start + 2, end).map((line) => row("td", line));
  return [el("table", {}, row("th", lines[start]), body), end];
}

function nested(lines, depth) {
  return blocks(lines, depth + 1).map((block) => block.node);
}

function spans(text) {
  const pieces = [];
  let end = 0;
  for (const match of text.matchAll(SPAN)) {
    const { escaped, code, ...inner } = match.groups;
    const tag = ["strong", "em", "del"].find((name) => inner[name]);
    const span = escaped ?? (code ? el("code", {}, code) : el(tag, {}, spans(inner[tag])));
    pieces.push(text.slice(end, match.index), span);
    end = match.index + match[0].length;
  }
  return [...pieces, text.slice(end)];
}

/** The place of the first line from `at` that does not pass a test. */
function endOf(lines, at, passes) {
  while (at < lines.length && passes(lines[at], at)) at++;
  return at;
}

function cells(line) {
  const inner = line.trim().replace(/^\||(?<!\\)\|$/g, "");
  return inner.split(/(?<!\\)\|/).map((cell) => cell.trim());
}

function hasCells(line) {
  return line?.includes("|") && line.split("|").length <= WIDEST;
}

function isBlank(line) {
  return line.trim() === "";
}

function indent(line) {
  return line.length - line.trimStart().length;
}
