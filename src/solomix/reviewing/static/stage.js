// The clip on show: its sound, and the stretch of it that is in view. Times count from the start of the clip.
import { byId, clamp, element, write } from "./common.js";
import { Player, Recent, Spectrogram, loadSound } from "./player.js";

const VIEW_S = 30;
const MAX_VIEW_S = Number(byId("stage").dataset.maxViewS);
const OVERVIEW_COLUMNS = 500;

/** Such as "4.2 s", "1:04.2" or "2:01:04.2". */
export function clock(seconds, decimals = 1) {
  const rounded = Number(seconds.toFixed(decimals)), minutes = Math.floor(rounded / 60);
  if (!minutes) return `${rounded.toFixed(decimals)} s`;
  const start = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}`;
  return `${start}:${(rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0")}`;
}

/** The seconds in "95", "95 s", "1:35" or "0:01:35,5". NaN for anything else. */
export function secondsIn(text) {
  const [, time] = text.replace(",", ".").match(/^\s*((?:\d+:){0,2}\d+(?:\.\d*)?)\s*s?\s*$/) ?? [];
  return time?.split(":").reduce((sum, part) => 60 * sum + Number(part), 0) ?? NaN;
}

/** The view that starts as near `fromS` as the clip allows. A clip that is barely longer is shown whole. */
function viewOf({ duration_s }, fromS, lengthS = VIEW_S) {
  if (duration_s <= lengthS + 1) return [0, duration_s];
  const startS = clamp(Math.floor(fromS * 10) / 10, 0, duration_s - lengthS);
  return [startS, Math.min(startS + lengthS, duration_s)];
}

/** It emits "view" when another clip or stretch has come on show. */
export class Stage extends EventTarget {
  player = new Player();
  picture = new Spectrogram(byId("player"), this.player, "the clip");
  clip = null;
  view = [0, 0];
  hasSound = false;
  isBusy = true;
  mayPlayOn = () => true; // whether playing may turn to the next stretch by itself
  #sounds = new Recent(12);
  #untilS = 0;
  #turn = 0;

  constructor() {
    super();
    this.picture.box.onclick = ({ clientX }) => this.hasSound && this.play(this.timeAt(clientX));
    this.player.addEventListener("change", () => this.#drawTransport());
    this.player.addEventListener("ended", () => {
      const hasMore = Math.min(this.#untilS, this.clip.duration_s) > this.view[1] + 0.01;
      if (hasMore && this.mayPlayOn()) this.play(this.view[1], this.#untilS);
    });
    byId("overview").onclick = ({ clientX, currentTarget }) => {
      const { left, width } = currentTarget.getBoundingClientRect();
      this.jumpTo((this.clip.duration_s * (clientX - left)) / width);
    };
    byId("retry").onclick = (event) => {
      event.stopPropagation();
      this.#look(this.view).then((isShown) => isShown && this.play());
    };
  }

  get timeS() { return this.view[0] + this.player.timeS; }

  /** Beyond the picture's edges, it goes on into the clip. */
  timeAt(clientX) { return clamp(this.view[0] + this.picture.timeAt(clientX), 0, this.clip.duration_s); }

  /** Fetch a clip's first view ahead of need. A long recording opens at its most doubtful moment. */
  prepare(clip) { return this.#soundOf(clip, viewOf(clip, clip.doubt_s - VIEW_S / 2)); }

  /**
   * Show the clip that `coming` gives, or none for null. Nothing changes until its sound is here.
   * Resolves to false if something else was asked for meanwhile. If `coming` rejects, the old clip stays.
   */
  async open(coming) {
    return this.#change(async () => {
      const clip = await coming;
      return clip ? this.prepare(clip) : { clip, view: [0, 0] };
    });
  }

  /** Play from `fromS` to `untilS`, bringing as much of that as can be into view. */
  async play(fromS = this.timeS < this.clip.duration_s - 0.01 ? this.timeS : 0, untilS = Infinity) {
    const [startS, endS] = this.view, lengthS = untilS - fromS + 2;
    const fitsAView = lengthS <= MAX_VIEW_S, isLast = endS >= this.clip.duration_s;
    if (fromS < startS || (fromS > endS - 0.01 && !isLast) || (fitsAView && untilS > endS + 0.001)) {
      const view = fitsAView ? viewOf(this.clip, fromS - 1, Math.max(lengthS, VIEW_S)) : viewOf(this.clip, fromS);
      if (!(await this.#look(view))) return;
    }
    this.#untilS = untilS;
    this.player.play(fromS - this.view[0], untilS - this.view[0]);
  }

  toggle() { return this.player.isPlaying ? this.player.pause() : this.play(); }

  /** Move the playhead, and the view with it if need be. */
  async jumpTo(wantedS) {
    const timeS = clamp(wantedS, 0, this.clip.duration_s), plays = this.player.isPlaying;
    const isInView = this.view[0] <= timeS && timeS <= this.view[1];
    if (!isInView && !(await this.#look(viewOf(this.clip, timeS - VIEW_S / 2)))) return;
    if (plays) this.play(timeS);
    else this.player.seek(timeS - this.view[0]);
  }

  /** Move the view by half its length, so that what lay across its edge comes to the middle. */
  async shift(direction) {
    const plays = this.player.isPlaying, view = viewOf(this.clip, this.view[0] + (direction * VIEW_S) / 2);
    if (String(view) !== String(this.view) && (await this.#look(view)) && plays) this.play();
  }

  /** The whole recording: its lowest score in each column, its segments, and the stretch in view. */
  drawOverview(segments) {
    const { duration_s, p_frames } = this.clip, [startS, endS] = this.view, overview = byId("overview");
    overview.hidden = byId("moving").hidden = duration_s <= VIEW_S + 1;
    if (overview.hidden) return;
    const step = Math.ceil(p_frames.length / OVERVIEW_COLUMNS), bars = [];
    for (let at = 0; at < p_frames.length; at += step) {
      const chances = p_frames.slice(at, at + step).filter((chance) => chance !== null);
      if (chances.length) bars.push(`M${at / p_frames.length},1 V${1 - Math.min(...chances)} h${step / p_frames.length} V1Z`);
    }
    overview.querySelector("path").setAttribute("d", bars.join(""));
    const block = (className, fromS, toS) => element("i", {
      className, style: `left: ${(100 * fromS) / duration_s}%; width: ${(100 * (toS - fromS)) / duration_s}%`,
    });
    overview.lastElementChild.replaceChildren(
      ...segments.map(({ start_s, end_s }) => block("solo", start_s, end_s)), block("view", startS, endS),
    );
    write(byId("in-view"), `${clock(startS, 0)} to ${clock(endS, 0)}`);
    byId("earlier").disabled = startS <= 0;
    byId("later").disabled = endS >= duration_s;
  }

  #look(view) { return this.#change(() => this.#soundOf(this.clip, view)); }

  async #change(fetchAll) {
    const turn = ++this.#turn;
    this.player.pause();
    byId("stage").ariaBusy = this.isBusy = true;
    try {
      const { clip, view, sound, problem } = await fetchAll();
      if (turn !== this.#turn) return false;
      Object.assign(this, { clip, view, hasSound: Boolean(sound) });
      this.player.load(sound ? [sound.buffer] : []);
      this.picture.show(sound?.picture);
      byId("problem").hidden = !problem;
      write(byId("problem").firstElementChild, problem ?? "");
      this.dispatchEvent(new Event("view"));
      return true;
    } finally {
      if (turn === this.#turn) byId("stage").ariaBusy = this.isBusy = false;
    }
  }

  #soundOf(clip, view) {
    const load = () => loadSound(`api/clips/${clip.row}/view`, `?from_s=${view[0]}&to_s=${view[1]}`);
    return this.#sounds.get(`${clip.row} ${clip.digest} ${view}`, load).then(
      (sound) => ({ clip, view, sound }), ({ message }) => ({ clip, view, problem: message }),
    );
  }

  #drawTransport() {
    if (!this.clip) return;
    write(byId("play").firstChild, this.player.isPlaying ? "Pause" : "Play");
    write(byId("time"), `${clock(this.timeS)} of ${clock(this.clip.duration_s)}`);
    byId("lanes").querySelector(".cursor").style.translate = this.picture.playhead.style.translate;
  }
}
