// What the review page and the listening test share: requests, a player and keys.

/** A new element. Strings among `children` stay text. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Show a message in the red banner, or hide the banner. */
export function showFailure(message = "") {
  Object.assign(document.getElementById("failure"), { textContent: message, hidden: !message });
}

async function fetched(address, options) {
  let response;
  try {
    response = await fetch(address, options);
  } catch {
    throw new Error("The server does not answer. Check that the command is still running, then try again.");
  }
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `The server failed (${response.status}).`), { status: response.status });
}

/**
 * GET JSON or, given `body`, POST it. A failure shows in the banner and is thrown, with its `status` if the
 * server answered. Only a save that succeeds clears the banner.
 */
export async function request(address, body) {
  const isSave = body !== undefined;
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  try {
    const answer = await (await fetched(address, isSave ? options : {})).json();
    if (isSave) showFailure();
    return answer;
  } catch (error) {
    showFailure(`${isSave ? "Not saved. " : ""}${error.message}`);
    throw error;
  }
}

/**
 * Fetch and decode a sound and its picture ahead of need, for `Player.show`. Rejects with a readable message.
 * Call the result's `release` when it will not be shown again.
 */
export async function prepare(soundAddress, pictureAddress) {
  const blobs = await Promise.all([soundAddress, pictureAddress].map(async (each) => (await fetched(each)).blob()));
  const addresses = blobs.map((blob) => URL.createObjectURL(blob));
  const audio = element("audio", { preload: "auto", src: addresses[0] });
  const picture = element("img", { alt: "Spectrogram", draggable: false, src: addresses[1] });
  const playable = new Promise((resolve, reject) => {
    audio.oncanplay = resolve;
    audio.onerror = () => reject(new Error("This browser cannot play the sound."));
  });
  await Promise.all([playable, picture.decode()]);
  const release = () => {
    audio.removeAttribute("src");
    audio.load();
    addresses.forEach((address) => URL.revokeObjectURL(address));
  };
  return { audio, picture, release };
}

/**
 * A spectrogram that plays, made inside `box`. A click plays from that point.
 * It emits "change" when it starts, stops or moves, and "ended".
 */
export class Player extends EventTarget {
  #audio = element("audio");
  #picture = null;
  #untilS = Infinity;
  #frame = 0;

  constructor(box) {
    super();
    this.box = box;
    this.playhead = element("div", { className: "playhead" });
    box.classList.add("player");
    box.prepend(this.playhead);
    box.addEventListener("click", ({ clientX }) => this.play(this.timeAt(clientX)));
  }

  get timeS() { return this.#audio.currentTime; }
  get durationS() { return this.#audio.duration || 0; }
  get hasEnded() { return this.#audio.ended; }
  get isPlaying() { return !this.#audio.paused; }

  /** Show what `prepare` made, from its start, or with null show nothing. */
  show(prepared) {
    this.pause();
    this.#picture?.remove();
    const audio = prepared?.audio ?? element("audio");
    [this.#audio, this.#picture, this.#untilS] = [audio, prepared?.picture, Infinity];
    if (this.#picture) this.box.prepend(this.#picture);
    if (audio.currentTime) audio.currentTime = 0;
    audio.onplay = audio.onpause = audio.onseeking = audio.ontimeupdate = () => this.#follow();
    audio.onended = () => audio === this.#audio && this.dispatchEvent(new Event("ended"));
    this.#follow();
  }

  /** Play from `fromS`, or from the playhead, and stop at `untilS`. */
  play(fromS, untilS = Infinity) {
    this.#untilS = untilS;
    if (fromS !== undefined) this.seek(fromS);
    this.#audio.play().catch(() => {}); // browsers refuse until the page's first key or click
  }

  pause() { this.#audio.pause(); }
  toggle() { this.isPlaying ? this.pause() : this.play(); }
  seek(timeS) { this.#audio.currentTime = Math.min(Math.max(timeS, 0), this.durationS); }

  timeAt(clientX) {
    const { left, width } = this.box.getBoundingClientRect();
    return this.durationS * Math.min(Math.max((clientX - left) / width, 0), 1);
  }

  #follow() {
    cancelAnimationFrame(this.#frame);
    if (this.timeS >= this.#untilS) {
      this.#untilS = Infinity;
      this.pause();
    }
    this.playhead.style.translate = `${(100 * this.timeS) / (this.durationS || 1)}%`; // needs no layout
    this.box.classList.toggle("playing", this.isPlaying);
    this.dispatchEvent(new Event("change"));
    if (this.isPlaying) this.#frame = requestAnimationFrame(() => this.#follow());
  }
}

const KEY_NAMES = { " ": "Space", ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };

/**
 * Bind keys, and list them in the help that "?" opens. Returns a function that opens it too.
 * Each binding is {keys: [values of KeyboardEvent.key, letters in lower case], help, run(event), repeats}.
 * A held key acts once unless `repeats`. Keys do nothing while the user types or a dialog is open.
 */
export function bindKeys(bindings) {
  const dialog = document.getElementById("keys");
  const showHelp = () => dialog.showModal();
  const all = [...bindings, { keys: ["?"], help: "Show or hide this list", run: showHelp }];
  for (const { keys, help } of all) {
    const caps = keys.map((key) => element("kbd", {}, KEY_NAMES[key] ?? key[0].toUpperCase() + key.slice(1)));
    dialog.querySelector("dl").append(element("dt", {}, ...caps), element("dd", {}, help));
  }
  dialog.addEventListener("click", () => dialog.close());
  // A clicked button gives up the focus, so that Space and Enter do not press it again.
  document.addEventListener("click", ({ target, detail }) => detail && target.closest("button")?.blur());
  document.addEventListener("keydown", (event) => {
    const key = event.key?.length === 1 ? event.key.toLowerCase() : event.key;
    if (dialog.open && key === "?") return dialog.close();
    const isAltGraph = event.getModifierState?.("AltGraph"); // how some layouts type brackets
    if (event.metaKey || ((event.ctrlKey || event.altKey) && !isAltGraph)) return;
    if (document.querySelector("dialog[open]") || event.target.closest("input, select, textarea")) return;
    if (event.target.closest("button, a") && (key === " " || key === "Enter")) return;
    const binding = all.find(({ keys }) => keys.includes(key));
    if (!binding) return;
    event.preventDefault();
    if (!event.repeat || binding.repeats) binding.run(event);
  });
  return showHelp;
}
