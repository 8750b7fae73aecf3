// The voter's page: join, hear each item, vote.
import { bindKeys, fetched, request, showFailure } from "./common.js";
import { Player } from "./study_player.js";

const CODE_LETTERS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";
const SKIP_S = 2;
const LEAST_DRAG_PX = 6;
const NOT_LOADED = "The sounds did not load. Press Space to try again.";
const ADVICE = "Space pauses. Click a spectrogram to play from there, or drag across it to repeat a stretch.";

const byId = (id) => document.getElementById(id);
const figures = [...document.querySelectorAll(".sound")];
const voteButtons = [...document.querySelectorAll("[data-choice]")];
const memoryKey = `solomix voter ${document.querySelector("main").dataset.study}`;
// Made here, so that joining again after a lost reply finds the same voter.
const newCode = Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => CODE_LETTERS[byte % 32]).join("");
const player = new Player();
const media = new Map(); // an item's index: the promise of its sounds and pictures

let code, items, index, shownAtMs;
let heard = new Set();
let isReady = false;
let isSaving = false;

const numVoted = () => items.filter(({ choice }) => choice).length;
const hasHeardBoth = () => Boolean(items[index].choice) || (heard.has(1) && heard.has(2));
const address = (at) => `api/voters/${code}/${at + 1}`;

function showScreen(name) {
  for (const id of ["welcome", "trial", "rest"]) byId(id).hidden = id !== name;
  byId("bar").hidden = name === "welcome";
  isReady = false;
  player.load([]);
}

async function join(voterCode, name) {
  const isSimulated = Boolean(navigator.webdriver);
  try {
    const voter = await request("api/voters", { code: voterCode, name, is_simulated: isSimulated });
    [code, items] = [voterCode, voter.items];
    byId("me").textContent = voter.name + (isSimulated ? " (simulated)" : "");
  } catch (error) {
    showFailure(error.status === 422 ? "Check your code: it has 12 letters and digits." : error.message);
    showScreen("welcome");
    byId("returning").open = error.status === 409 || !name;
    if (!name) byId("code").value ||= voterCode;
    return;
  }
  localStorage.setItem(memoryKey, code);
  document.activeElement.blur();
  show(firstUnvoted());
}

function firstUnvoted() {
  const at = items.findIndex(({ choice }) => !choice);
  return at < 0 ? items.length : at;
}

function mediaOf(at) {
  const get = async (side, suffix) => (await fetched(`${address(at)}/${side}.${suffix}`)).blob();
  const load = async (side) => {
    const [sound, picture] = await Promise.all([get(side, "wav"), get(side, "jpg")]);
    return { picture, buffer: await player.context.decodeAudioData(await sound.arrayBuffer()) };
  };
  if (!media.has(at)) {
    media.set(at, Promise.all([0, 1, 2].map(load)));
    media.get(at).catch(() => media.delete(at));
  }
  return media.get(at);
}

async function show(at) {
  index = at;
  if (at === items.length) return rest();
  showScreen("trial");
  heard = new Set();
  byId("target").textContent = items[at].target;
  byId("caption").textContent = items[at].caption;
  draw();
  for (const held of media.keys()) if (Math.abs(held - at) > 1) media.delete(held);
  const sounds = await mediaOf(at).catch((error) => showFailure(`${NOT_LOADED} (${error.message})`));
  if (!sounds || index !== at || byId("trial").hidden) return;
  sounds.forEach(({ picture }, side) => {
    const image = figures[side].querySelector("img");
    URL.revokeObjectURL(image.src);
    image.src = URL.createObjectURL(picture);
  });
  player.load(sounds.map(({ buffer }) => buffer));
  [isReady, shownAtMs] = [true, performance.now()];
  if (navigator.userActivation?.hasBeenActive) player.play();
  draw();
  if (at + 1 < items.length) mediaOf(at + 1);
}

function rest() {
  const isDone = numVoted() === items.length;
  showScreen("rest");
  byId("rest-title").textContent = isDone ? "That is all. Thank you!" : "Take a break";
  byId("rest-text").textContent = `Votes saved: ${numVoted()} of ${items.length}. You can close this page.`;
  byId("my-code").textContent = code.match(/.{4}/g).join("-");
  byId("resume").textContent = isDone ? "Look back at my votes" : "Go on";
  draw();
}

function draw() {
  byId("place").textContent = index < items.length ? `${index + 1} of ${items.length}` : "Finished";
  byId("progress").value = numVoted();
  byId("back").disabled = index === 0;
  byId("next").disabled = !items[index]?.choice;
  if (byId("trial").hidden) return;
  byId("trial").classList.toggle("loading", !isReady);
  figures.forEach((figure, side) => {
    figure.classList.toggle("audible", isReady && side === player.audible);
    figure.classList.toggle("heard", heard.has(side) || hasHeardBoth());
  });
  for (const button of voteButtons) {
    button.setAttribute("aria-disabled", !isReady || !hasHeardBoth());
    button.setAttribute("aria-pressed", button.dataset.choice === items[index].choice);
  }
  Object.assign(byId("hint"), { textContent: ADVICE, className: "" });
  drawStretch(...player.loop);
}

function drawStretch(startS, endS) {
  for (const stretch of document.querySelectorAll(".stretch")) {
    stretch.hidden = startS === 0 && endS === player.durationS;
    stretch.style.left = `${(100 * startS) / player.durationS}%`;
    stretch.style.width = `${(100 * (endS - startS)) / player.durationS}%`;
  }
}

function followPlayhead() {
  requestAnimationFrame(followPlayhead);
  const { positionS, durationS, isPlaying } = player;
  const time = `${positionS.toFixed(1)} / ${durationS.toFixed(1)} s`;
  if (byId("time").textContent !== time) byId("time").textContent = time;
  for (const figure of figures) {
    figure.classList.toggle("sounding", isPlaying);
    figure.querySelector(".playhead").style.left = `${(100 * positionS) / (durationS || 1)}%`;
  }
}

/** Wrap an action that needs the item's sounds. */
const listening = (action) => (...given) => {
  if (!isReady) return;
  action(...given);
  draw();
};
const hear = listening((side) => {
  player.hear(side);
  heard.add(side);
});
const toggle = listening(() => (player.isPlaying ? player.pause() : player.play()));
const skip = listening((byS) => player.play(player.positionS + byS));

async function vote(choice) {
  if (!isReady || isSaving) return;
  if (!hasHeardBoth()) {
    return Object.assign(byId("hint"), { textContent: "Hear both options first: ← and →.", className: "urgent" });
  }
  isSaving = true;
  byId("saved").textContent = "Saving…";
  try {
    await request(address(index), { choice, seconds: Math.round((performance.now() - shownAtMs) / 100) / 10 });
  } catch {
    byId("saved").textContent = "Not saved";
    return;
  } finally {
    isSaving = false;
  }
  items[index].choice = choice;
  byId("saved").textContent = `✓ Vote ${index + 1} saved`;
  show(firstUnvoted());
}

function step(by) {
  if (items && !isSaving && (by < 0 ? index > 0 : items[index]?.choice)) show(index + by);
}

function resume() {
  if (!items || isSaving) return;
  if (!byId("rest").hidden) return show(Math.min(index, items.length - 1));
  showFailure();
  show(index);
}

figures.forEach((figure, side) => {
  figure.querySelector(".hear").onclick = () => (side === player.audible && player.isPlaying ? toggle() : hear(side));
  const box = figure.querySelector(".player");
  const timeAt = (x) => {
    const { left, width } = box.getBoundingClientRect();
    return player.durationS * Math.min(Math.max((x - left) / width, 0), 1);
  };
  let downX = null;
  const stretchTo = (x) => [timeAt(Math.min(downX, x)), timeAt(Math.max(downX, x))];
  box.onpointerdown = ({ button, clientX, pointerId }) => {
    downX = button === 0 && isReady ? clientX : null;
    box.setPointerCapture(pointerId);
  };
  box.onpointermove = ({ clientX }) => {
    if (downX !== null && Math.abs(clientX - downX) >= LEAST_DRAG_PX) drawStretch(...stretchTo(clientX));
  };
  box.onpointercancel = listening(() => (downX = null));
  box.onpointerup = listening(({ clientX }) => {
    if (downX === null) return;
    const [startS, endS] = stretchTo(clientX);
    const isDrag = Math.abs(clientX - downX) >= LEAST_DRAG_PX && endS > startS;
    downX = null;
    player.audible = side;
    heard.add(side);
    player.repeat(isDrag ? startS : 0, isDrag ? endS : player.durationS, startS);
  });
});

byId("help").onclick = bindKeys([
  { keys: ["ArrowUp", "w"], help: "Hear the original", run: () => hear(0) },
  { keys: ["ArrowLeft", "a"], help: "Hear option 1", run: () => hear(1) },
  { keys: ["ArrowRight", "d"], help: "Hear option 2", run: () => hear(2) },
  { keys: [" "], help: "Pause or play", run: () => (isReady ? toggle() : resume()) },
  { keys: ["ArrowDown", "s"], help: "Play from the start", run: listening(() => player.play(0)) },
  { keys: [","], help: `Back ${SKIP_S} s`, run: () => skip(-SKIP_S), repeats: true },
  { keys: ["."], help: `Forward ${SKIP_S} s`, run: () => skip(SKIP_S), repeats: true },
  { keys: ["Escape"], help: "Stop repeating a stretch", run: listening(() => player.repeat()) },
  { keys: ["1"], help: "Vote: option 1 is better", run: () => vote("1") },
  { keys: ["2"], help: "Vote: option 2 is better", run: () => vote("2") },
  { keys: ["t", "3"], help: "Vote: a tie", run: () => vote("tie") },
  { keys: ["u", "Backspace"], help: "Previous item, to change its vote", run: () => step(-1) },
  { keys: ["n"], help: "Next item, keeping this vote", run: () => step(1) },
  { keys: ["b"], help: "Take a break", run: () => items && !isSaving && rest() },
]);
for (const button of voteButtons) button.onclick = () => vote(button.dataset.choice);
byId("back").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("me").onclick = () => isSaving || rest();
byId("resume").onclick = resume;
byId("leave").onclick = () => {
  localStorage.removeItem(memoryKey);
  location.reload();
};
byId("join").onsubmit = (event) => {
  event.preventDefault();
  join(newCode, byId("name").value);
};
byId("return").onsubmit = (event) => {
  event.preventDefault();
  join(byId("code").value.toUpperCase().replaceAll("O", "0").replace(/[IL]/g, "1").replace(/[^A-Z0-9]/g, ""));
};
document.addEventListener("visibilitychange", () => document.hidden && player.pause());

followPlayhead();
if (localStorage.getItem(memoryKey)) {
  join(localStorage.getItem(memoryKey));
} else {
  showScreen("welcome");
  byId("name").focus();
}
