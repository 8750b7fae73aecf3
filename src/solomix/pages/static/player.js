// The served pages' player, and the spectrogram that follows it.
import { clamp, element, fetched } from "./common.js";

const FADE_S = 0.004; // a time constant: long enough not to click, too short to hear
export const context = new AudioContext({ sampleRate: 48_000 });
// Browsers keep a page silent until its script asks for sound during a key or a tap.
for (const type of ["keydown", "click"]) document.addEventListener(type, () => context.resume(), true);

/** Fetch NAME.wav and NAME.jpg, as {buffer, picture}. It rejects with a readable message. */
export async function loadSound(name, query = "") {
  const buffer = await context.decodeAudioData(await fetched(`${name}.wav${query}`, "arrayBuffer"));
  return { buffer, picture: await fetched(`${name}.jpg${query}`, "blob") };
}

/** Holds the last `size` promises that were asked for, so that sounds can be fetched ahead. Failures are let go. */
export class Recent {
  #held = new Map();

  constructor(size) { this.size = size; }

  get(key, make) {
    const promise = this.#held.get(key) ?? make();
    this.#held.delete(key);
    this.#held.set(key, promise);
    promise.catch(() => this.#held.get(key) === promise && this.#held.delete(key));
    if (this.#held.size > this.size) this.#held.delete(this.#held.keys().next().value);
    return promise;
  }
}

/**
 * Plays sounds of one length in step, with one of them audible, so that switching keeps the position.
 * It emits "change" when it starts, stops or moves, and "ended" when it has played to where it was told to.
 */
export class Player extends EventTarget {
  audible = 0;
  loop = null; // [start, end] in seconds, to repeat a stretch
  #buffers = [];
  #voices = [];
  #fromS = 0;
  #untilS = 0;
  #startedAtS = 0;
  #frame = 0;

  get durationS() { return this.#buffers[0]?.duration ?? 0; }
  get hasEnded() { return this.timeS >= this.durationS; }
  get isPlaying() { return this.#voices.length > 0; }

  get timeS() {
    if (!this.isPlaying) return this.#fromS;
    const timeS = this.#fromS + context.currentTime - this.#startedAtS;
    if (!this.loop) return Math.min(timeS, this.#untilS);
    return this.loop[0] + ((timeS - this.loop[0]) % (this.loop[1] - this.loop[0]));
  }

  load(buffers, repeats = false) {
    this.pause();
    this.#buffers = buffers;
    [this.audible, this.loop] = [0, repeats ? [0, this.durationS] : null];
    this.seek(0);
  }

  play(fromS = this.hasEnded ? 0 : this.timeS, untilS = Infinity) {
    this.pause();
    const [loopStart, loopEnd] = this.loop ?? [0, 0];
    this.#fromS = this.loop && !(loopStart <= fromS && fromS < loopEnd) ? loopStart : clamp(fromS, 0, this.durationS);
    if (!this.durationS || navigator.userActivation?.hasBeenActive === false) return this.#follow();
    context.resume();
    [this.#untilS, this.#startedAtS] = [clamp(untilS, this.#fromS, this.durationS), context.currentTime];
    this.#voices = this.#buffers.map((buffer) => {
      const source = new AudioBufferSourceNode(context, { buffer, loop: Boolean(this.loop), loopStart, loopEnd });
      const fader = new GainNode(context, { gain: 0 });
      source.connect(fader).connect(context.destination);
      source.start(this.#startedAtS, this.#fromS, this.loop ? undefined : this.#untilS - this.#fromS);
      return { source, fader };
    });
    this.#voices[0].source.onended = () => {
      this.pause();
      this.seek(this.#untilS);
      this.dispatchEvent(new Event("ended"));
    };
    this.#fadeTo(this.audible);
    this.#follow();
  }

  pause() {
    this.#fromS = this.timeS;
    this.#fadeTo(null);
    for (const { source } of this.#voices.splice(0)) {
      source.onended = null;
      source.stop(context.currentTime + 10 * FADE_S);
    }
    this.#follow();
  }

  seek(timeS) {
    if (this.isPlaying) return this.play(timeS);
    this.#fromS = clamp(timeS, 0, this.durationS);
    this.#follow();
  }

  hear(index) {
    this.audible = index;
    if (this.isPlaying) this.#fadeTo(index);
    else this.play();
  }

  repeat(startS = 0, endS = this.durationS, fromS = this.timeS) {
    this.pause();
    this.loop = [startS, endS];
    this.play(fromS);
  }

  #fadeTo(index) {
    this.#voices.forEach(({ fader }, at) => fader.gain.setTargetAtTime(at === index ? 1 : 0, context.currentTime, FADE_S));
  }

  #follow() {
    cancelAnimationFrame(this.#frame);
    this.dispatchEvent(new Event("change"));
    if (this.isPlaying) this.#frame = requestAnimationFrame(() => this.#follow());
  }
}

/** A picture with the player's playhead on it, made inside `box`. */
export class Spectrogram {
  playhead = element("div", { className: "playhead" });
  #image;

  constructor(box, player, name) {
    Object.assign(this, { box, player });
    this.#image = element("img", { alt: `Spectrogram of ${name}`, draggable: false, hidden: true });
    box.prepend(this.#image, this.playhead);
    player.addEventListener("change", () => {
      this.playhead.style.translate = `${(100 * player.timeS) / (player.durationS || 1)}%`;
      box.classList.toggle("playing", player.isPlaying);
    });
  }

  /** A picture from `loadSound`, or nothing. */
  show(picture) {
    URL.revokeObjectURL(this.#image.src);
    this.#image.hidden = !picture;
    if (picture) this.#image.src = URL.createObjectURL(picture);
  }

  /** In the player's seconds. Beyond the box's edges, it is beyond the sound's. */
  timeAt(clientX) {
    const { left, width } = this.box.getBoundingClientRect();
    return (this.player.durationS * (clientX - left)) / width;
  }
}
