// The review's player. It takes bare samples, since an <audio> element is slow to make for every clip.
import { element, fetched } from "./common.js";

const RATE_HZ = Number(document.getElementById("player").dataset.rateHz);
let context = null;

/** Fetch a sound and its picture ahead of need, for `Player.show`. Rejects with a readable message. */
export async function prepare(address) {
  const response = await fetched(address);
  const bytes = await response.arrayBuffer();
  const samples = new Int16Array(bytes, 0, Number(response.headers.get("Samples")));
  const buffer = new AudioBuffer({ length: samples.length, sampleRate: RATE_HZ });
  const channel = buffer.getChannelData(0);
  for (let at = 0; at < samples.length; at++) channel[at] = samples[at] / 32768;
  const picture = await createImageBitmap(new Blob([bytes.slice(samples.byteLength)], { type: "image/jpeg" }));
  return { buffer, picture };
}

/**
 * A spectrogram that plays, made inside `box`. A click plays from that point.
 * It emits "change" when it starts, stops or moves, and "ended".
 */
export class Player extends EventTarget {
  playhead = element("div", { className: "playhead" });
  #canvas = element("canvas", { role: "img", ariaLabel: "Spectrogram" });
  #buffer = null;
  #source = null;
  #fromS = 0;
  #untilS = 0;
  #startedAtS = 0;
  #frame = 0;

  constructor(box) {
    super();
    this.box = box;
    box.classList.add("player");
    box.prepend(this.#canvas, this.playhead);
    box.addEventListener("click", ({ clientX }) => this.play(this.timeAt(clientX)));
  }

  get durationS() { return this.#buffer?.duration ?? 0; }
  get hasEnded() { return this.timeS >= this.durationS; }
  get isPlaying() { return this.#source !== null; }
  get timeS() {
    return this.#source ? Math.min(this.#fromS + context.currentTime - this.#startedAtS, this.#untilS) : this.#fromS;
  }

  /** Show what `prepare` made, from its start, or with null show nothing. */
  show(prepared) {
    this.pause();
    this.#buffer = prepared?.buffer;
    Object.assign(this.#canvas, { width: prepared?.picture.width ?? 0, height: prepared?.picture.height ?? 0 });
    if (prepared) this.#canvas.getContext("2d").drawImage(prepared.picture, 0, 0);
    this.seek(0);
  }

  /** Play from `fromS`, or from the playhead, and stop at `untilS`. */
  play(fromS = this.hasEnded ? 0 : this.timeS, untilS = Infinity) {
    // Browsers keep silent until the page's first key or click.
    if (!this.#buffer || navigator.userActivation?.hasBeenActive === false) return;
    this.pause();
    context ??= new AudioContext({ sampleRate: RATE_HZ });
    context.resume();
    [this.#fromS, this.#untilS, this.#startedAtS] = [this.#within(fromS), this.#within(untilS), context.currentTime];
    this.#source = new AudioBufferSourceNode(context, { buffer: this.#buffer });
    this.#source.onended = () => {
      this.pause();
      this.seek(this.#untilS);
      if (untilS === Infinity) this.dispatchEvent(new Event("ended"));
    };
    this.#source.connect(context.destination);
    this.#source.start(0, this.#fromS, this.#untilS - this.#fromS);
    this.#follow();
  }

  pause() {
    if (!this.#source) return;
    this.#fromS = this.timeS;
    this.#source.onended = null;
    this.#source.stop();
    this.#source = null;
    this.#follow();
  }

  toggle() { this.isPlaying ? this.pause() : this.play(); }

  seek(timeS) {
    if (this.isPlaying) return this.play(timeS);
    this.#fromS = this.#within(timeS);
    this.#follow();
  }

  timeAt(clientX) {
    const { left, width } = this.box.getBoundingClientRect();
    return this.#within((this.durationS * (clientX - left)) / width);
  }

  #within(timeS) { return Math.min(Math.max(timeS, 0), this.durationS); }

  #follow() {
    cancelAnimationFrame(this.#frame);
    this.playhead.style.translate = `${(100 * this.timeS) / (this.durationS || 1)}%`; // needs no layout
    this.box.classList.toggle("playing", this.isPlaying);
    this.dispatchEvent(new Event("change"));
    if (this.isPlaying) this.#frame = requestAnimationFrame(() => this.#follow());
  }
}
