// The voter's page: join, hear each item, vote.
import { byId, clamp, clearFailures, onReturn, post, showFailure, write } from "./common.js";
import { DRAG_PX, bindAnswer, bindKeys } from "./keys.js";
import { Player, Recent, Spectrogram, loadSound } from "./player.js";
import { Outbox } from "./saving.js";

const CODE_LETTERS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";
const SKIP_S = 2;
const ADVICE = "Space pauses. Click a spectrogram to play from there, or drag across it to repeat a stretch.";

const figures = [...document.querySelectorAll(".sound")];
const voteButtons = [...document.querySelectorAll("[data-choice]")];
const memoryKey = `solomix voter ${document.querySelector("main").dataset.study}`;
// Made here, so that joining again after a lost reply finds the same voter.
const newCode = Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => CODE_LETTERS[byte % 32]).join("");
const player = new Player();
const pictures = figures.map((figure) => {
  const box = figure.querySelector(".player");
  return new Spectrogram(box, player, box.dataset.name);
});
const sounds = new Recent(3);

let code, outbox, shownAtMs;
let items = []; // each with its `choice`, as the server last told it
let index = 0;
let heard = new Set();
let isReady = false;
let turns = 0; // counts screens, so that slow sounds are not put on a later one
let saves = 0;

const address = (at) => `api/voters/${code}/${at + 1}`;
const unsavedChoice = (at) => outbox.waiting.findLast((save) => save.at === at)?.body.choice;
const choiceOn = (at) => unsavedChoice(at) ?? items[at]?.choice;
const numSaved = () => items.filter(({ choice }) => choice).length;
const hasHeardBoth = () => Boolean(choiceOn(index)) || (heard.has(1) && heard.has(2));
const asVoter = (voterCode, name) => post("api/voters", { code: voterCode, name, is_simulated: Boolean(navigator.webdriver) });

function showScreen(name) {
  for (const id of ["welcome", "trial", "rest"]) byId(id).hidden = id !== name;
  byId("bar").hidden = name === "welcome";
  byId("problem").hidden = true;
  isReady = false;
  turns++;
  player.load([]);
  scrollTo(0, 0); // on a small screen, the vote was at the bottom and the next target is at the top
}

async function join(voterCode, name) {
  clearFailures();
  let voter;
  try {
    voter = await asVoter(voterCode, name);
  } catch (error) {
    showFailure(error.status === 422 ? "Check your code: it has 12 letters and digits." : error.message);
    showScreen("welcome");
    byId("returning").open = error.status === 409 || !name;
    if (!name) byId("code").value ||= voterCode;
    return;
  }
  if (code) return; // the form was sent twice
  [code, items] = [voterCode, voter.items];
  localStorage.setItem(memoryKey, code);
  outbox = new Outbox(code, { onSaved, onRefused });
  byId("me").textContent = voter.name + (navigator.webdriver ? " (simulated)" : "");
  document.activeElement.blur();
  show(firstUnvoted());
}

/** The page moves on only once the vote is saved, so until then another key corrects it. */
function onSaved({ at }, { choices }) {
  saves++;
  choices.forEach((choice, each) => { items[each].choice = choice; });
  if (at === index && !unsavedChoice(at) && !byId("trial").hidden) show(firstUnvoted());
  else draw();
}

function onRefused(save, { message }) {
  showFailure(`Not saved. ${message}`);
  refresh();
}

/** Learn of votes from another tab or device. */
async function refresh(keepsShownItem = false) {
  const savesBefore = saves, voter = await asVoter(code).catch(() => null);
  if (!voter || saves !== savesBefore) return;
  // Were the item on show to take a vote unnoticed, the next key would overwrite it and not be refused.
  const isKept = (at) => keepsShownItem && at === index && !byId("trial").hidden;
  items = voter.items.map((item, at) => (isKept(at) ? items[at] : item));
  draw();
}

function firstUnvoted() {
  const at = items.findIndex((item, each) => !choiceOn(each));
  return at < 0 ? items.length : at;
}

const soundsOf = (at) => sounds.get(at, () => Promise.all([0, 1, 2].map((side) => loadSound(`${address(at)}/${side}`))));

async function show(at) {
  index = at;
  if (at === items.length) return rest();
  showScreen("trial");
  heard = new Set();
  byId("target").textContent = items[at].target;
  byId("caption").textContent = items[at].caption;
  draw();
  const turn = turns, loaded = await soundsOf(at).catch((error) => error);
  if (turn !== turns) return;
  if (loaded instanceof Error) {
    byId("problem").hidden = false;
    return write(byId("problem").firstElementChild, `The sounds did not load. ${loaded.message}`);
  }
  loaded.forEach(({ picture }, side) => pictures[side].show(picture));
  player.load(loaded.map(({ buffer }) => buffer), true);
  [isReady, shownAtMs] = [true, performance.now()];
  player.play();
  draw();
  if (at + 1 < items.length) soundsOf(at + 1);
}

function rest() {
  showScreen("rest");
  byId("my-code").textContent = code.match(/.{4}/g).join("-");
  draw();
}

function draw() {
  const isDone = numSaved() === items.length;
  write(byId("place"), index < items.length ? `${index + 1} of ${items.length}` : "Finished");
  byId("progress").value = numSaved();
  byId("back").disabled = index === 0;
  byId("next").disabled = !choiceOn(index);
  write(byId("rest-title"), isDone ? "That is all. Thank you!" : "Take a break");
  const advice = outbox.waiting.length ? "Keep this page open until the rest is saved." : "You can close this page.";
  write(byId("rest-text"), `Votes saved: ${numSaved()} of ${items.length}. ${advice}`);
  write(byId("resume"), isDone ? "Look back at my votes" : "Go on");
  if (byId("trial").hidden) return;
  byId("trial").classList.toggle("loading", !isReady);
  figures.forEach((figure, side) => {
    figure.classList.toggle("audible", isReady && side === player.audible);
    figure.classList.toggle("heard", heard.has(side) || hasHeardBoth());
  });
  for (const button of voteButtons) {
    button.ariaDisabled = !isReady || !hasHeardBoth();
    button.ariaPressed = button.dataset.choice === choiceOn(index);
  }
  voteButtons[0].parentElement.classList.toggle("unsaved", Boolean(unsavedChoice(index)));
  write(byId("hint"), ADVICE);
  byId("hint").className = "";
  drawStretch(...(player.loop ?? [0, 0]));
}

function drawStretch(startS, endS) {
  for (const stretch of document.querySelectorAll(".stretch")) {
    stretch.hidden = startS === 0 && endS === player.durationS;
    stretch.style.left = `${(100 * startS) / player.durationS}%`;
    stretch.style.width = `${(100 * (endS - startS)) / player.durationS}%`;
  }
}

/** Wrap an action that needs the item's sounds. If they failed to load, it tries again instead. */
const listening = (action) => (...given) => {
  if (!byId("problem").hidden) return show(index);
  if (!isReady) return;
  action(...given);
  draw();
};
const hear = listening((side) => {
  player.hear(side);
  heard.add(side);
});
const toggle = listening(() => (player.isPlaying ? player.pause() : player.play()));
const skip = listening((byS) => player.play(player.timeS + byS));

function vote(choice) {
  if (!isReady) return;
  if (!hasHeardBoth()) return Object.assign(byId("hint"), { textContent: "Hear both options first.", className: "urgent" });
  const seconds = Math.round((performance.now() - shownAtMs) / 100) / 10;
  outbox.add({ address: address(index), body: { choice, seconds, replaces: choiceOn(index) ?? null }, at: index });
  draw();
}

function step(by) {
  if (by < 0 ? index > 0 : choiceOn(index)) show(index + by);
}

const resume = () => show(Math.min(index, items.length - 1));

figures.forEach((figure, side) => {
  figure.querySelector(".hear").onclick = () => (side === player.audible && player.isPlaying ? toggle() : hear(side));
  const { box } = pictures[side], timeAt = (x) => clamp(pictures[side].timeAt(x), 0, player.durationS);
  let downX = null;
  const stretchTo = (x) => [timeAt(Math.min(downX, x)), timeAt(Math.max(downX, x))];
  box.onpointerdown = ({ button, clientX, pointerId }) => {
    downX = button === 0 && isReady ? clientX : null;
    box.setPointerCapture(pointerId);
  };
  box.onpointermove = ({ clientX }) => {
    if (downX !== null && Math.abs(clientX - downX) >= DRAG_PX) drawStretch(...stretchTo(clientX));
  };
  box.onpointercancel = () => {
    downX = null;
    draw();
  };
  box.onpointerup = listening(({ clientX }) => {
    if (downX === null) return;
    const [startS, endS] = stretchTo(clientX);
    const isDrag = Math.abs(clientX - downX) >= DRAG_PX && endS > startS;
    downX = null;
    player.audible = side;
    heard.add(side);
    player.repeat(isDrag ? startS : 0, isDrag ? endS : player.durationS, startS);
  });
});
player.addEventListener("change", () => {
  write(byId("time"), `${player.timeS.toFixed(1)} / ${player.durationS.toFixed(1)} s`);
  for (const figure of figures) figure.classList.toggle("sounding", player.isPlaying);
});

bindKeys([
  { keys: ["ArrowUp", "w"], help: "Hear the original", run: () => hear(0) },
  { keys: ["ArrowLeft", "a"], help: "Hear option 1", run: () => hear(1) },
  { keys: ["ArrowRight", "d"], help: "Hear option 2", run: () => hear(2) },
  { keys: [" "], help: "Pause or play", run: () => (byId("trial").hidden ? resume() : toggle()) },
  { keys: ["ArrowDown", "s"], help: "Play from the start", run: listening(() => player.play(0)) },
  { keys: [","], help: `Back ${SKIP_S} s`, run: () => skip(-SKIP_S), repeats: true },
  { keys: ["."], help: `Forward ${SKIP_S} s`, run: () => skip(SKIP_S), repeats: true },
  { keys: ["Escape"], help: "Stop repeating a stretch", run: listening(() => player.repeat()) },
  { keys: ["1"], help: "Vote: option 1 is better", run: () => vote("1") },
  { keys: ["2"], help: "Vote: option 2 is better", run: () => vote("2") },
  { keys: ["t", "3"], help: "Vote: a tie", run: () => vote("tie") },
  { keys: ["u", "Backspace"], help: "Previous item, to change its vote", run: () => step(-1) },
  { keys: ["n"], help: "Next item, keeping this vote", run: () => step(1) },
  { keys: ["b"], help: "Take a break", run: rest },
], () => Boolean(code));
for (const button of voteButtons) bindAnswer(button, () => vote(button.dataset.choice));
byId("back").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("me").onclick = rest;
byId("resume").onclick = byId("retry").onclick = resume;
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
onReturn(() => code && refresh(true));

if (localStorage.getItem(memoryKey)) {
  join(localStorage.getItem(memoryKey));
} else {
  showScreen("welcome");
  byId("name").focus();
}
