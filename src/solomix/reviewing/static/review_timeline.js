// The lanes under the spectrogram: the score along time, and solo segments that can be redrawn.
import { element } from "./common.js";

const DRAG_PX = 4;
const NEW_SEGMENT_S = 1;
const TICK_STEPS_S = [0.1, 0.2, 0.5, 1, 2, 5];

export function clock(seconds, decimals = 1) {
  const rounded = Number(seconds.toFixed(decimals));
  if (rounded < 60) return `${rounded.toFixed(decimals)} s`;
  return `${Math.floor(rounded / 60)}:${(rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0")}`;
}

/** Times count from the start of the clip, of which one part is in view. `save` gets each new list of segments. */
export class Timeline {
  #lanes = document.getElementById("lanes");
  #lane = document.getElementById("segments");
  #form = document.getElementById("segment");
  #minS = Number(this.#lane.dataset.minS);
  #segments = [];
  #selected = null;
  #clip = null;
  #fromS = 0;

  constructor(player, save) {
    Object.assign(this, { player, save });
    player.addEventListener("change", () => {
      this.#lanes.querySelector(".cursor").style.translate = player.playhead.style.translate;
    });
    this.#lanes.querySelector("svg").onclick = ({ clientX }) => player.play(player.timeAt(clientX));
    this.#lane.onpointerdown = (event) => event.button === 0 && this.#drag(event);
    this.#form.querySelector("button").onclick = () => this.remove();
    const { label } = this.#form.elements;
    this.#form.onsubmit = (event) => {
      event.preventDefault();
      label.blur();
    };
    label.onblur = () => {
      const text = label.value.trim() || null;
      if (!this.#selected || text === this.#selected.label) return;
      this.#selected.label = text;
      this.#commit();
    };
    label.onkeydown = ({ key }) => {
      if (key !== "Escape") return;
      label.value = this.#selected.label ?? "";
      label.blur();
    };
  }

  get timeS() { return this.#fromS + this.player.timeS; }
  get isEditing() { return Boolean(this.#lane.onpointermove) || this.#form.contains(document.activeElement); }

  show(clip, part) {
    const isSame = clip.row === this.#clip?.row && part * clip.part_s === this.#fromS;
    if (isSame && this.#lane.onpointermove) return; // an earlier change was saved in the middle of a drag
    this.#lane.onpointermove = this.#lane.onlostpointercapture = null;
    const selectedS = isSame && this.#selected ? this.#selected.start_s : NaN;
    this.#clip = clip;
    this.#fromS = part * clip.part_s;
    this.#segments = structuredClone(clip.segments);
    this.#selected = this.#segments.find(({ start_s }) => Math.abs(start_s - selectedS) < 0.01) ?? null;
    this.#lane.classList.toggle("unused", (clip.review ?? clip.verdict) !== "multi" && clip.segments.length > 0);
    document.getElementById("labels").replaceChildren(...clip.labels.map((value) => element("option", { value })));
    this.#drawScore();
    this.#drawTicks();
    this.#drawSegments();
  }

  /** Select the next segment in view, and play it. */
  next() {
    const inView = this.#inView();
    if (inView.length) this.#playOnly(inView[(inView.indexOf(this.#selected) + 1) % inView.length]);
  }

  add() {
    const end_s = Math.min(this.timeS + NEW_SEGMENT_S, this.#clip.duration_s);
    this.#selected = { start_s: Math.max(0, Math.min(this.timeS, end_s - this.#minS)), end_s, label: null };
    this.#segments.push(this.#selected);
    this.#commit();
  }

  /** Move an edge, "start_s" or "end_s", to the playhead. With no segment there, make one from it to the far end. */
  setEdge(edge) {
    const atS = this.timeS;
    if (edge === "start_s" ? atS >= this.#selected?.end_s : atS <= this.#selected?.start_s) this.#selected = null;
    this.#selected ??= this.#segments.find(({ start_s, end_s }) => start_s < atS && atS < end_s) ?? null;
    if (!this.#selected) {
      const endsS = this.#segments.map(({ end_s }) => end_s).filter((end) => end <= atS);
      const startsS = this.#segments.map(({ start_s }) => start_s).filter((start) => start >= atS);
      this.#selected = { start_s: Math.max(0, ...endsS), end_s: Math.min(this.#clip.duration_s, ...startsS), label: null };
      this.#segments.push(this.#selected);
    }
    this.#move(edge, atS);
    this.#commit();
  }

  remove() {
    if (!this.#selected) return;
    this.#segments = this.#segments.filter((each) => each !== this.#selected);
    this.#selected = null;
    this.#commit();
  }

  /** The clip's own label is offered, so that Enter confirms it. */
  editLabel() {
    if (!this.#selected) this.next();
    if (!this.#selected) return;
    const { label } = this.#form.elements;
    label.value ||= this.#clip.labels.length === 1 ? this.#clip.labels[0] : "";
    label.focus();
    label.select();
  }

  deselect() {
    this.#selected = null;
    this.#drawSegments();
  }

  #playOnly(segment) {
    this.#selected = segment;
    this.#drawSegments();
    this.player.play(segment.start_s - this.#fromS, segment.end_s - this.#fromS);
  }

  #move(edge, atS) {
    const { start_s, end_s } = this.#selected;
    const limitedS = edge === "start_s" ? Math.min(atS, end_s - this.#minS) : Math.max(atS, start_s + this.#minS);
    this.#selected[edge] = Math.min(Math.max(Number(limitedS.toFixed(3)), 0), this.#clip.duration_s);
  }

  #drag(down) {
    if (!this.player.durationS) return;
    document.activeElement.blur();
    const timeAt = ({ clientX }) => Number((this.#fromS + this.player.timeAt(clientX)).toFixed(3));
    const pressed = down.target.closest(".segment")?.segment, { edge } = down.target.dataset;
    let hasMoved = false;
    this.#lane.setPointerCapture(down.pointerId);
    this.#lane.onpointermove = (event) => {
      if (!hasMoved) {
        if (Math.abs(event.clientX - down.clientX) < DRAG_PX || (pressed && !edge)) return;
        hasMoved = true;
        this.#selected = pressed ?? { label: null };
        if (!pressed) this.#segments.push(this.#selected);
      }
      if (edge) this.#move(edge, timeAt(event));
      else {
        const times = [timeAt(down), timeAt(event)].map((atS) => Math.min(atS, this.#clip.duration_s));
        Object.assign(this.#selected, { start_s: Math.min(...times), end_s: Math.max(...times) });
      }
      this.#drawSegments();
    };
    this.#lane.onlostpointercapture = () => {
      this.#lane.onpointermove = null;
      if (hasMoved) this.#commit();
      else if (pressed) this.#playOnly(pressed);
      else this.deselect();
    };
  }

  /** The selected segment pushes the others out of its way, and any that is left too short goes. */
  #commit() {
    const isLongEnough = ({ start_s, end_s }) => end_s - start_s >= this.#minS - 0.001;
    const chosen = this.#selected && isLongEnough(this.#selected) ? this.#selected : null;
    const outside = (each) => [
      { ...each, end_s: Math.min(each.end_s, chosen.start_s) },
      { ...each, start_s: Math.max(each.start_s, chosen.end_s) },
    ];
    this.#selected = chosen;
    this.#segments = this.#segments
      .flatMap((each) => (!chosen || each === chosen ? [each] : outside(each)))
      .filter(isLongEnough)
      .sort((one, other) => one.start_s - other.start_s);
    this.#drawSegments();
    // A slip of the mouse that left nothing is no decision.
    if (this.#segments.length || this.#clip.segments.length) this.save(this.#clip, structuredClone(this.#segments));
  }

  #across(timeS) { return (timeS - this.#fromS) / this.#clip.part_s; }
  #inView() { return this.#segments.filter((each) => this.#across(each.end_s) > 0 && this.#across(each.start_s) < 1); }

  #drawSegments() {
    this.#lane.replaceChildren(...this.#inView().map((segment) => {
      const [left, right] = [segment.start_s, segment.end_s].map((atS) => this.#across(atS));
      const className = segment === this.#selected ? "segment selected" : "segment";
      const block = element("div", { className, segment }, element("span", {}, segment.label ?? "solo, no label"));
      for (const [edge, isInView] of [["start_s", left > -0.001], ["end_s", right < 1.001]]) {
        if (isInView) block.appendChild(element("i", { className: edge })).dataset.edge = edge;
      }
      Object.assign(block.style, { left: `${100 * Math.max(left, 0)}%`, right: `${100 * Math.max(1 - right, 0)}%` });
      return block;
    }));
    this.#form.hidden = !this.#selected;
    if (!this.#selected) return;
    const { start_s, end_s, label } = this.#selected;
    this.#form.querySelector("span").textContent = `${clock(start_s, 2)} to ${clock(end_s, 2)}`;
    if (document.activeElement !== this.#form.elements.label) this.#form.elements.label.value = label ?? "";
  }

  #drawScore() {
    const { p_frames, frame_s, part_s } = this.#clip;
    const first = Math.floor(this.#fromS / frame_s), stretches = [[]];
    p_frames.slice(first, first + Math.ceil(part_s / frame_s) + 1).forEach((chance, index) => {
      if (chance === null) stretches.push([]); // silence
      else stretches.at(-1).push([this.#across((first + index + 0.5) * frame_s), 1 - chance]);
    });
    const drawn = stretches.filter(({ length }) => length);
    const area = (points) => `M${points[0][0]},1 ${points.join(" ")} V1Z`;
    this.#lanes.querySelector(".line").setAttribute("d", drawn.map((points) => `M${points.join(" ")}`).join(""));
    this.#lanes.querySelector(".area").setAttribute("d", drawn.map(area).join(""));
  }

  #drawTicks() {
    const stepS = TICK_STEPS_S.find((each) => this.#clip.part_s / each <= 10), ticks = [];
    for (let step = Math.ceil(this.#fromS / stepS); this.#across(step * stepS) < 0.95; step++) {
      const style = `left: ${100 * this.#across(step * stepS)}%`;
      ticks.push(element("span", { style }, clock(step * stepS, stepS < 1 ? 1 : 0)));
    }
    document.getElementById("ticks").replaceChildren(...ticks);
  }
}
