// Keeping the end of the conversation in view as it grows, until the reader scrolls away.

const NEAR_THE_END = 40; // pixels
const ROUNDING = 2; // pixels, on a zoomed page
const UPWARD_KEYS = ["ArrowUp", "PageUp", "Home"];

/** A pane that scrolls, the content that grows in it, and a button that leads to the end. */
export class Scroller {
  #pane;
  #content;
  #button;
  #followsEnd = true;
  #lastTop = 0;

  constructor(pane, content, button) {
    this.#pane = pane;
    this.#content = content;
    this.#button = button;
    button.onclick = () => {
      pane.focus();
      this.#toEnd();
    };
    pane.addEventListener("scroll", () => this.#scrolled());
    // The browser animates these, and the next chunk would stop that before it had moved.
    pane.addEventListener("wheel", ({ deltaY }) => deltaY < 0 && this.#leave(), { passive: true });
    pane.addEventListener("keydown", (event) => this.#pressed(event));
    const resizes = new ResizeObserver(() => this.#follow());
    resizes.observe(pane);
    resizes.observe(content);
  }

  /** Bring a child of the content into view. If it is the last, follow it as it grows. */
  reveal(node) {
    this.#followsEnd = !node.nextSibling;
    node.scrollIntoView({ block: this.#followsEnd ? "end" : "start" });
    this.#lastTop = this.#pane.scrollTop;
  }

  #pressed(event) {
    if (UPWARD_KEYS.includes(event.key)) this.#leave();
    // The browser would glide, and a change in the content's height would leave it short.
    if (event.key === "Home") {
      event.preventDefault();
      this.#pane.scrollTop = 0;
    } else if (event.key === "End") {
      event.preventDefault();
      this.#toEnd();
    }
  }

  #toEnd() {
    this.#followsEnd = true;
    this.#follow();
  }

  #leave() {
    if (this.#pane.scrollTop > 0) this.#followsEnd = false;
  }

  #scrolled() {
    const { scrollTop, scrollHeight, clientHeight } = this.#pane;
    const below = scrollHeight - scrollTop - clientHeight;
    // Content that shrinks also moves the pane up, but leaves nothing below.
    if (scrollTop < this.#lastTop && below > ROUNDING) this.#followsEnd = false;
    if (scrollTop > this.#lastTop && below < NEAR_THE_END) this.#followsEnd = true;
    this.#lastTop = scrollTop;
    this.#offerEnd();
  }

  #follow() {
    if (this.#followsEnd && this.#content.hasChildNodes()) {
      this.#pane.scrollTop = this.#pane.scrollHeight;
      this.#lastTop = this.#pane.scrollTop;
    }
    this.#offerEnd();
  }

  #offerEnd() {
    const { scrollTop, scrollHeight, clientHeight } = this.#pane;
    const isNear = scrollHeight - scrollTop - clientHeight < NEAR_THE_END;
    this.#button.hidden = this.#followsEnd || isNear;
  }
}
