// Plays the sounds of an item in step, with only one of them audible, so that switching keeps the position.

const FADE_S = 0.004; // a time constant: long enough not to click, too short to hear

export class Player {
  context = new AudioContext();
  buffers = [];
  audible = 0;
  loop = [0, 0];
  #voices = [];
  #fromS = 0;
  #startedAtS = 0;

  get durationS() {
    return this.buffers[0]?.duration ?? 0;
  }

  get isPlaying() {
    return this.#voices.length > 0 && this.context.state === "running";
  }

  get positionS() {
    if (!this.#voices.length) return this.#fromS;
    const [startS, endS] = this.loop;
    return startS + ((this.#fromS - startS + this.context.currentTime - this.#startedAtS) % (endS - startS));
  }

  load(buffers) {
    this.pause();
    this.buffers = buffers;
    this.loop = [0, this.durationS];
    this.audible = this.#fromS = 0;
  }

  play(fromS = this.positionS) {
    this.pause();
    this.context.resume();
    const [loopStart, loopEnd] = this.loop;
    this.#fromS = fromS >= loopStart && fromS < loopEnd ? fromS : loopStart;
    this.#startedAtS = this.context.currentTime;
    this.#voices = this.buffers.map((buffer) => {
      const source = new AudioBufferSourceNode(this.context, { buffer, loop: true, loopStart, loopEnd });
      const fader = new GainNode(this.context, { gain: 0 });
      source.connect(fader).connect(this.context.destination);
      source.start(this.#startedAtS, this.#fromS);
      return { source, fader };
    });
    this.#fadeTo(this.audible);
  }

  pause() {
    this.#fromS = this.positionS;
    this.#fadeTo(null);
    for (const { source } of this.#voices) source.stop(this.context.currentTime + 10 * FADE_S);
    this.#voices = [];
  }

  hear(index) {
    this.audible = index;
    if (this.isPlaying) this.#fadeTo(index);
    else this.play();
  }

  repeat(startS = 0, endS = this.durationS, fromS = this.positionS) {
    this.pause();
    this.loop = [startS, endS];
    this.play(fromS);
  }

  #fadeTo(index) {
    this.#voices.forEach(({ fader }, at) => {
      fader.gain.setTargetAtTime(at === index ? 1 : 0, this.context.currentTime, FADE_S);
    });
  }
}
