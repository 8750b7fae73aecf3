// The lanes under the spectrogram: the score along time, and solo segments that can be redrawn.
import { byId, clamp, element } from "./common.js";
import { DRAG_PX, bindAnswer } from "./keys.js";
import { clock } from "./stage.js";

const NEW_SEGMENT_S = 1;
const TICK_STEPS_S = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60];
const TICK_PX = 64;

/** Times count from the start of the clip. `save` gets each list of segments that differs from the clip's. */
export class Timeline {
  #lane = byId("segments");
  #form = byId("segment");
  #minS = Number(this.#lane.dataset.minS);
  #segments = [];
  #selected = null;
  #clip = null;
  #isDragging = false;

  constructor(stage, save) {
    Object.assign(this, { stage, save });
    byId("lanes").querySelector("svg").onclick = ({ clientX }) => stage.hasSound && stage.play(stage.timeAt(clientX));
    this.#lane.onpointerdown = (event) => event.button === 0 && this.#drag(event);
    bindAnswer(this.#form.querySelector("button"), () => this.remove());
    this.#bindLabel(this.#form.elements.label);
  }

  get isEditing() { return this.#isDragging || this.#form.contains(document.activeElement); }

  show(clip) {
    const isSame = clip.row === this.#clip?.row;
    if (isSame && this.#isDragging) return; // an earlier change was saved in the middle of a drag
    if (!isSame) this.finishEditing();
    const selectedS = isSame && this.#selected ? this.#selected.start_s : NaN;
    this.#clip = clip;
    this.#segments = structuredClone(clip.segments);
    this.#selected = this.#segments.find(({ start_s }) => Math.abs(start_s - selectedS) < 0.01) ?? null;
    this.#lane.classList.toggle("unused", (clip.review ?? clip.verdict) !== "multi" && clip.segments.length > 0);
    byId("labels").replaceChildren(...clip.labels.map((value) => element("option", { value })));
    this.#drawScore();
    this.#drawTicks();
    this.#drawSegments();
  }

  /** Before the clip leaves the stage: a typed label is saved, and an unfinished drag is dropped. */
  finishEditing() {
    this.#form.elements.label.blur();
    if (this.#isDragging) this.#cancelDrag();
  }

  /** Select the next segment, from those in view onwards, and play it. */
  next() {
    const all = this.#segments;
    const index = this.#selected ? all.indexOf(this.#selected) + 1 : all.findIndex(({ end_s }) => this.#across(end_s) > 0);
    if (all.length) this.#playOnly(all[index] ?? all[0]);
  }

  add() {
    const { timeS } = this.stage, end_s = Math.min(timeS + NEW_SEGMENT_S, this.#clip.duration_s);
    this.#selected = { start_s: Math.max(0, Math.min(timeS, end_s - this.#minS)), end_s, label: null };
    this.#segments.push(this.#selected);
    this.#commit();
  }

  /** Move an edge, "start_s" or "end_s", to the playhead. With no segment there, make one from it to the far end. */
  setEdge(edge) {
    const atS = this.stage.timeS;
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

  /** A label is saved on leaving its field, if the person typed it or pressed Enter. One only offered is not. */
  #bindLabel(field) {
    let isMeant = false;
    field.oninput = () => { isMeant = true; };
    field.onkeydown = ({ key }) => { isMeant &&= key !== "Escape"; };
    this.#form.onsubmit = (event) => {
      event.preventDefault();
      isMeant = true;
      field.blur();
    };
    field.onblur = () => {
      if (document.activeElement === field) return; // the window lost the focus, and the typing may go on
      if (isMeant && this.#selected) {
        this.#selected.label = field.value.trim() || null;
        this.#selected.model_labelled &&= false;
        this.#commit();
      }
      isMeant = false;
      field.value = this.#selected?.label ?? "";
    };
  }

  #playOnly(segment) {
    this.#selected = segment;
    this.#drawSegments();
    this.stage.play(segment.start_s, segment.end_s);
  }

  #move(edge, atS) {
    const { start_s, end_s } = this.#selected;
    const limitedS = edge === "start_s" ? Math.min(atS, end_s - this.#minS) : Math.max(atS, start_s + this.#minS);
    this.#selected[edge] = clamp(Number(limitedS.toFixed(3)), 0, this.#clip.duration_s);
  }

  /** Pull an edge, or draw a new segment. Released near where it began, it is a click, and changes nothing. */
  #drag(down) {
    if (!this.stage.hasSound || this.stage.isBusy) return;
    const pressedS = down.target.closest(".segment")?.segment.start_s, { edge } = down.target.dataset;
    document.activeElement.blur();
    const pressed = () => this.#segments.find(({ start_s }) => start_s === pressedS);
    const isFar = ({ clientX }) => Math.abs(clientX - down.clientX) >= DRAG_PX && (edge || pressedS === undefined);
    let dragged = null;
    this.#isDragging = true;
    this.#lane.setPointerCapture(down.pointerId);
    this.#lane.onpointermove = (event) => {
      if (!dragged && !isFar(event)) return;
      this.#selected = dragged ??= pressed() ?? { label: null };
      if (!this.#segments.includes(dragged)) this.#segments.push(dragged);
      const [fromS, toS] = [down, event].map(({ clientX }) => Number(this.stage.timeAt(clientX).toFixed(3)));
      if (edge) this.#move(edge, toS);
      else Object.assign(dragged, { start_s: Math.min(fromS, toS), end_s: Math.max(fromS, toS) });
      this.#drawSegments();
    };
    this.#lane.onpointercancel = () => this.#cancelDrag();
    this.#lane.onpointerup = (event) => {
      if (dragged && isFar(event)) {
        this.#endDrag();
        return this.#commit();
      }
      this.#cancelDrag();
      if (pressed()) this.#playOnly(pressed());
    };
  }

  #endDrag() {
    this.#isDragging = false;
    this.#lane.onpointermove = this.#lane.onpointerup = this.#lane.onpointercancel = null;
  }

  #cancelDrag() {
    this.#endDrag();
    this.#segments = structuredClone(this.#clip.segments);
    this.deselect();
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
    const asText = (segments) => JSON.stringify(segments, ["start_s", "end_s", "label", "model_labelled"]);
    if (asText(this.#segments) !== asText(this.#clip.segments)) this.save(this.#clip.row, structuredClone(this.#segments));
  }

  #across(timeS) {
    const [fromS, toS] = this.stage.view;
    return (timeS - fromS) / (toS - fromS);
  }

  #drawSegments() {
    const inView = this.#segments.filter((each) => this.#across(each.end_s) > 0 && this.#across(each.start_s) < 1);
    this.#lane.replaceChildren(...inView.map((segment) => {
      const [left, right] = [segment.start_s, segment.end_s].map((atS) => this.#across(atS));
      const className = segment === this.#selected ? "segment selected" : "segment";
      const block = element("div", { className, segment }, element("span", {}, segment.label ?? "solo, no label"));
      for (const [edge, isInView] of [["start_s", left > -0.001], ["end_s", right < 1.001]]) {
        if (isInView) block.appendChild(element("i", { className: edge })).dataset.edge = edge;
      }
      Object.assign(block.style, { left: `${100 * Math.max(left, 0)}%`, right: `${100 * Math.max(1 - right, 0)}%` });
      return block;
    }));
    // While it has the focus, the form stays: hiding it would turn the rest of a label into shortcuts.
    const { label } = this.#form.elements, isTyping = document.activeElement === label;
    this.#form.hidden = !this.#selected && !isTyping;
    if (!this.#selected) return;
    this.#form.querySelector("span").textContent = `${clock(this.#selected.start_s, 2)} to ${clock(this.#selected.end_s, 2)}`;
    if (!isTyping) label.value = this.#selected.label ?? "";
  }

  #drawScore() {
    const { p_frames, frame_s } = this.#clip, [fromS, toS] = this.stage.view;
    const first = Math.floor(fromS / frame_s), stretches = [[]];
    p_frames.slice(first, Math.ceil(toS / frame_s) + 1).forEach((chance, index) => {
      if (chance === null) stretches.push([]); // silence
      else stretches.at(-1).push([this.#across((first + index + 0.5) * frame_s), 1 - chance]);
    });
    const drawn = stretches.filter(({ length }) => length);
    const area = (points) => `M${points[0][0]},1 ${points.join(" ")} V1Z`;
    byId("lanes").querySelector(".line").setAttribute("d", drawn.map((points) => `M${points.join(" ")}`).join(""));
    byId("lanes").querySelector(".area").setAttribute("d", drawn.map(area).join(""));
  }

  #drawTicks() {
    const [fromS, toS] = this.stage.view, most = clamp(this.#lane.clientWidth / TICK_PX, 3, 10), ticks = [];
    const stepS = TICK_STEPS_S.find((each) => (toS - fromS) / each <= most);
    for (let step = Math.ceil(fromS / stepS); this.#across(step * stepS) < 1 - 0.5 / most; step++) {
      const style = `left: ${100 * this.#across(step * stepS)}%`;
      ticks.push(element("span", { style }, clock(step * stepS, stepS < 1 ? 1 : 0)));
    }
    byId("ticks").replaceChildren(...ticks);
  }
}
