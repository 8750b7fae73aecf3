// The queue as a list that scrolls. Only the rows in view exist, so that it takes any number of clips.
import { byId, element } from "./common.js";
import { standingOf } from "./decisions.js";

const ROW_PX = 46;
const MAX_HEIGHT_PX = 8_000_000; // browsers cannot make an element much taller

export class QueueList {
  #box = byId("queue");
  #rows = [];
  #position = -1;
  #isFetching = false;

  /** `linkTo(brief)` is a clip's address, and `choose(index)` is called for a click on it. */
  constructor(decisions, linkTo, choose) {
    Object.assign(this, { decisions, linkTo, choose });
    this.#box.onscroll = () => this.draw();
    new ResizeObserver(() => this.draw()).observe(this.#box);
  }

  /** Show `rows`, scrolled so that the one at `position` is in view. */
  show(rows, position) {
    [this.#rows, this.#position] = [rows, position];
    this.#box.firstElementChild.style.height = `${Math.min(rows.length * ROW_PX, MAX_HEIGHT_PX)}px`;
    const abovePx = position * ROW_PX - this.#box.scrollTop * this.#scale;
    if (abovePx < 0 || abovePx > this.#box.clientHeight - 2 * ROW_PX) {
      this.#box.scrollTop = ((position - 2) * ROW_PX) / this.#scale;
    }
    this.draw();
  }

  /** Pixels of the whole list for each pixel that is scrolled. It is 1 unless the list is very long. */
  get #scale() {
    const wholePx = this.#rows.length * ROW_PX, { clientHeight } = this.#box;
    return wholePx > MAX_HEIGHT_PX ? (wholePx - clientHeight) / (MAX_HEIGHT_PX - clientHeight) : 1;
  }

  draw() {
    const { scrollTop, clientHeight } = this.#box, offsetPx = scrollTop * this.#scale;
    const first = Math.floor(offsetPx / ROW_PX), size = Math.min(Math.ceil(clientHeight / ROW_PX) + 1, 60);
    const list = this.#box.querySelector("ol"), rows = this.#rows.slice(first, first + size);
    list.style.top = `${scrollTop - (offsetPx % ROW_PX)}px`;
    // Items are used again, since a click is lost if its element goes between the press and the release.
    while (list.children.length > rows.length) list.lastChild.remove();
    while (list.children.length < rows.length) list.append(newItem());
    rows.forEach((row, at) => this.#fill(list.children[at].firstChild, this.decisions.brief(row), first + at));
    if (rows.some((row) => !this.decisions.brief(row))) this.#fetch(this.#rows.slice(first, first + 3 * size));
  }

  #fill(link, brief, index) {
    const [label, state, name, stretch] = link.children;
    link.ariaCurrent = index === this.#position;
    link.href = brief ? this.linkTo(brief) : "";
    link.title = brief?.clip_id ?? "";
    link.onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      this.choose(index);
    };
    label.textContent = brief ? brief.new_label ?? brief.label ?? "No label" : "…";
    state.textContent = brief?.isUnsaved ? "saving…" : (brief && standingOf(brief)) ?? brief?.score ?? "";
    state.className = (!brief?.isUnsaved && brief?.review) || "score";
    name.textContent = brief?.name ?? "";
    stretch.textContent = brief?.stretch ?? "";
  }

  async #fetch(rows) {
    if (this.#isFetching) return;
    this.#isFetching = true;
    const hasFailed = await this.decisions.loadBriefs(rows).then(() => false, () => true);
    this.#isFetching = false;
    if (!hasFailed) this.draw();
  }
}

function newItem() {
  const parts = ["span", "b", "small", "small"].map((tag) => element(tag));
  return element("li", { style: `height: ${ROW_PX}px` }, element("a", { tabIndex: -1 }, ...parts));
}
