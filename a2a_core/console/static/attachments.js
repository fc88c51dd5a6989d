// The files that will go with the next message: chosen, dropped or pasted.

import { Unreadable } from "./controls.js";
import { button, byId, el, fill, icon, reportInput } from "./dom.js";
import { size, visible } from "./words.js";

// An agent takes 10 MiB by default. Far past that, the browser would run out of memory first.
const MOST_BYTES = 100e6;

/** The list of files under the message. */
export class Attachments {
  files = [];

  constructor() {
    const picker = byId("files");
    byId("attach").onclick = () => picker.click();
    picker.onchange = () => {
      this.#change([...this.files, ...picker.files]);
      picker.value = "";
    };
    const take = (event, { files }) => {
      if (files.length === 0) return;
      event.preventDefault(); // or the browser would open a dropped file in place of this page
      this.#change([...this.files, ...files]);
    };
    document.addEventListener("dragover", (event) => event.preventDefault());
    document.addEventListener("drop", (event) => take(event, event.dataTransfer));
    byId("composer").addEventListener("paste", (event) => {
      // Office programs copy a picture of the text beside the text.
      if (!event.clipboardData.getData("text/plain")) take(event, event.clipboardData);
    });
  }

  /** Replace the files. */
  show(files) {
    this.files = files;
    fill(byId("attachments"), files.map((file) => this.#chip(file)));
  }

  #change(files) {
    this.show(files);
    reportInput(byId("attachments"));
  }

  #chip(file) {
    const name = visible(file.name);
    const remove = () => {
      this.#change(this.files.filter((other) => other !== file));
      byId("attach").focus();
    };
    const attributes = { "aria-label": `Remove ${name}`, class: "quiet small square" };
    const words = [el("span", {}, name), el("small", {}, size(file.size))];
    return el("li", {}, icon("file"), words, button(icon("remove"), remove, attributes));
  }
}

/** Files as parts. Throws `Unreadable`. */
export function asParts(files) {
  const total = files.reduce((sum, file) => sum + file.size, 0);
  if (total > MOST_BYTES) {
    throw new Unreadable(`The files have ${size(total)}. The most is ${size(MOST_BYTES)}.`);
  }
  return Promise.all(files.map(asPart));
}

function asPart(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(new Unreadable(`${visible(file.name)} cannot be read.`));
    reader.onload = () => {
      const raw = reader.result.split(";base64,")[1] ?? "";
      resolve({ raw, filename: file.name, mediaType: file.type || "application/octet-stream" });
    };
    reader.readAsDataURL(file);
  });
}
