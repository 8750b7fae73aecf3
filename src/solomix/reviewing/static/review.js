// The review page: a queue of clips, the one on the stage, and the keys that decide it.
import { bindKeys, element, request, showFailure } from "./common.js";
import { Player, prepare } from "./review_player.js";
import { count, counted, showProgress } from "./review_progress.js";
import { Timeline, clock } from "./review_timeline.js";

const AHEAD = 3, LISTED_BEFORE = 3, LISTED = 14, MAX_HELD = 16, SEEK_S = 1;
const byId = (id) => document.getElementById(id);
const filters = byId("filters").elements, autoplay = byId("autoplay").firstChild;
const player = new Player(byId("player"));
const timeline = new Timeline(player, saveSegments);

let queue = []; // rows, as they stood when the filters last changed
let position = 0; // past the end when all is done
let clip = null, part = 0, isHeard = false;
let isSampling = false, drawn = new Set(); // an undo can bring up a clip that the sample did not draw
const briefs = new Map(), clips = new Map(), media = new Map();
const decidedHere = []; // clips' ids, so that an undo leaves another tab's work alone

// Actions take turns, so that each sees the last one's result.
let lastAction = Promise.resolve(), turning = 0;
function act(action, changesClip = true) {
  let holdsStage = changesClip;
  const turn = (change) => { byId("stage").ariaBusy = (turning += change) > 0; };
  const freeStage = () => {
    if (holdsStage) turn(-1);
    holdsStage = false;
  };
  if (holdsStage) turn(1);
  const tell = (error) => byId("failure").hidden && showFailure(error.message);
  lastAction = lastAction.then(() => action(freeStage)).catch(tell).then(freeStage);
}

/** The promise under `key`, made if need be. The least recently used are let go, and so are failures. */
function held(cache, key, make) {
  const promise = cache.get(key) ?? make();
  cache.delete(key);
  cache.set(key, promise);
  promise.catch(() => cache.get(key) === promise && cache.delete(key));
  if (cache.size > MAX_HELD) cache.delete(cache.keys().next().value);
  return promise;
}

const hasPart = (by) => clip && part + by >= 0 && part + by < clip.parts;
const clipAt = (row) => held(clips, row, () => request(`api/clips/${row}`));
const mediaOf = ({ row, digest }, which) => held(media, `${row}/${which}/${digest}`, () => prepare(`api/clips/${row}/${which}`));
const fetchPart = (of, which) => mediaOf(of, which).then(
  (sound) => ({ which, sound, problem: "" }),
  ({ message }) => ({ which, sound: null, problem: message }),
);

async function loadQueue() {
  const { order, label, verdict, shown } = filters;
  const wantsSample = order.value.startsWith("sample");
  const query = new URLSearchParams({ order: order.value });
  for (const filter of [label, verdict, shown]) {
    filter.disabled = wantsSample;
    if (wantsSample) filter.selectedIndex = 0;
    else if (filter.value) query.set(filter.name, filter === label ? filter.value.slice(1) : filter.value);
  }
  history.replaceState(null, "", `?${query}`);
  const rows = await request(`api/queue?${query}`);
  for (const cache of [briefs, clips]) cache.clear(); // another tab may have decided since
  await goTo(0, rows);
  isSampling = wantsSample;
  drawn = new Set(isSampling ? rows : []);
  showProgress(isSampling);
}

/** Nothing changes until all is fetched, so that the queue never points at one clip while the stage shows another. */
async function goTo(wanted, rows = queue) {
  player.pause();
  const next = Math.min(Math.max(wanted, 0), rows.length);
  const found = next < rows.length ? await clipAt(rows[next]) : null;
  const firstPart = found && await fetchPart(found, found.first_part);
  [queue, position, clip] = [rows, next, found];
  if (clip) showPart(firstPart, autoplay.checked);
  byId("stage").hidden = !clip;
  byId("finished").hidden = Boolean(clip);
  byId("finished").firstElementChild.textContent = queue.length ? "That was the last clip" : "No clips are left here";
  drawQueue();
  fetchAhead();
}

function showPart({ which, sound, problem }, plays) {
  player.show(sound);
  [part, isHeard] = [which, !problem];
  Object.assign(byId("problem"), { textContent: problem, hidden: !problem });
  drawClip();
  if (plays && isHeard) player.play();
}

async function fetchAhead() {
  const from = position;
  try {
    if (hasPart(1)) await mediaOf(clip, part + 1);
    for (const row of queue.slice(from + 1, from + 1 + AHEAD)) {
      if (position !== from) return;
      const ahead = await clipAt(row);
      await mediaOf(ahead, ahead.first_part);
    }
  } catch {} // it is said when that clip's turn comes
}

function drawClip() {
  const others = clip.labels.filter((label) => label !== clip.label);
  const about = [others.length ? `Also: ${others.join(", ")}` : "", clip.captions[0]].filter(Boolean).join(" · ");
  for (const [id, text] of [["label", clip.label ?? "No label"], ["clip-id", clip.clip_id], ["about", about]]) {
    Object.assign(byId(id), { textContent: text, title: text });
  }
  Object.assign(byId("score"), { textContent: `${clip.verdict} ${clip.p_single.toFixed(2)}`, className: clip.verdict });
  for (const button of byId("verdicts").children) {
    button.ariaPressed = button.value === clip.review;
    button.disabled = !isHeard && button.value !== "unsure";
  }
  byId("parts").hidden = clip.parts === 1;
  byId("parts").querySelector("span").textContent = `Part ${part + 1} of ${count(clip.parts)}`;
  byId("part-before").disabled = !hasPart(-1);
  byId("part-after").disabled = !hasPart(1);
  timeline.show(clip, part);
  drawTransport();
}

function drawTransport() {
  if (!clip) return;
  const write = (where, text) => where.textContent !== text && (where.textContent = text); // this runs every frame
  write(byId("play").firstChild, player.isPlaying ? "Pause" : "Play");
  write(byId("time"), `${clock(timeline.timeS)} of ${clock(clip.duration_s)}`);
}

async function drawQueue() {
  byId("position").textContent = clip ? `Clip ${count(position + 1)} of ${count(queue.length)}` : "";
  const first = Math.max(0, Math.min(position - LISTED_BEFORE, queue.length - LISTED));
  const rows = queue.slice(first, first + LISTED);
  if (rows.some((row) => !briefs.has(row))) {
    const wanted = queue.slice(first, first + 3 * LISTED).filter((row) => !briefs.has(row));
    const found = await request(`api/briefs?${wanted.map((row) => `row=${row}`).join("&")}`).catch(() => null);
    for (const each of found ?? []) if (!briefs.has(each.row)) briefs.set(each.row, each);
    if (found) drawQueue();
    return;
  }
  byId("queue").replaceChildren(...rows.map((row, index) => {
    const { label, clip_id, p_single, review } = briefs.get(row);
    return element(
      "li", { ariaCurrent: first + index === position, onclick: () => act(() => goTo(first + index)) },
      element("span", {}, label ?? "No label"),
      element("b", { className: review ?? "score" }, review ?? p_single.toFixed(2)),
      element("small", { title: clip_id }, clip_id.split("/").at(-1)),
    );
  }));
}

function remember(saved, news) {
  clips.set(saved.row, Promise.resolve(saved));
  briefs.set(saved.row, saved);
  if (saved.row === clip?.row) clip = saved;
  byId("last").textContent = news;
}

async function save({ row, clip_id, digest, revision }, verdict, segments, news) {
  const decision = { clip_id, digest, revision, verdict, segments, in_sample: drawn.has(row) };
  try {
    remember(await request("api/decisions", decision), `${clip_id}: ${news}`);
    decidedHere.push(clip_id);
  } catch (error) {
    if (error.status) remember(await request(`api/clips/${row}`), `${clip_id}: not saved`);
    throw error;
  }
}

function decide(verdict) {
  // A key that comes before the next clip does would be a verdict on a clip that nobody heard.
  if (turning || !clip || (!isHeard && verdict !== "unsure")) return;
  const judged = clip, from = position;
  act(async (freeStage) => {
    if (clip?.row !== judged.row) return; // the last save failed, and its clip is back
    // The next clip plays while the disk works.
    const turned = goTo(from + 1).then(freeStage);
    const [saved] = await Promise.allSettled([save(judged, verdict, null, `saved as ${verdict}`), turned]);
    if (saved.status === "rejected") return goTo(from);
    drawQueue();
    showProgress(isSampling);
  });
}

/** Save without moving on. If that fails, the page goes back to what is on disk. */
let amending = 0, failedAmends = 0;
function amend(which, verdict, segments, news) {
  const failedBefore = failedAmends;
  amending++;
  act(async () => {
    try {
      if (clip?.row !== which.row) throw new Error(`Not saved. ${which.clip_id} was changed as the page left it. Go back to it.`);
      // A change that builds on one that failed is not saved either.
      if (failedAmends === failedBefore) await save(clip, verdict, segments, news);
    } catch (error) {
      failedAmends++;
      throw error;
    } finally {
      if (!--amending && clip) drawClip();
    }
    drawQueue();
    showProgress(isSampling);
  }, false);
}

function saveSegments(which, segments) {
  amend(which, "multi", segments, `saved as multi, with ${counted(segments.length, "segment")}`);
}

async function undo() {
  const undone = await request("api/undo", { clip_id: decidedHere.at(-1) });
  decidedHere.pop();
  if (!undone) return void (byId("last").textContent = "There is nothing to undo");
  remember(undone, `${undone.clip_id}: undone, now ${undone.review ?? "not reviewed"}`);
  if (undone.row === clip?.row) {
    drawClip();
    drawQueue();
  } else {
    const rows = queue.includes(undone.row) ? queue : [...queue.slice(0, position), undone.row, ...queue.slice(position)];
    await goTo(rows.indexOf(undone.row), rows);
  }
  showProgress(isSampling);
}

const step = (by) => act(() => goTo(position + by));
const stepPart = (by) => act(async () => {
  if (!hasPart(by)) return;
  const plays = player.isPlaying || player.hasEnded;
  showPart(await fetchPart(clip, part + by), plays);
  fetchAhead();
});
const whenHeard = (action) => (event) => !turning && clip && isHeard && action(event);

byId("help").onclick = bindKeys([
  { keys: ["s", "1"], help: "Single: keep all of it", run: () => decide("single") },
  { keys: ["m", "2"], help: "Multi: keep only its solo segments", run: () => decide("multi") },
  { keys: ["u", "3"], help: "Unsure: leave it out", run: () => decide("unsure") },
  { keys: ["z"], help: "Undo", run: () => act(undo) },
  { keys: ["c"], help: "Clear your decision on this clip", run: () => !turning && clip?.review && amend(clip, null, null, "cleared") },
  { keys: ["ArrowDown", "j"], help: "Next clip", repeats: true, run: ({ repeat }) => !(repeat && turning) && step(1) },
  { keys: ["ArrowUp", "k"], help: "Previous clip", repeats: true, run: ({ repeat }) => !(repeat && turning) && step(-1) },
  { keys: [" "], help: "Play or pause", run: whenHeard(() => player.toggle()) },
  { keys: ["r"], help: "Play from the start", run: whenHeard(() => player.play(0)) },
  {
    keys: ["ArrowLeft", "ArrowRight"], help: "Back or on by a second; with Shift, a tenth", repeats: true,
    run: whenHeard(({ key, shiftKey }) => player.seek(player.timeS + (key === "ArrowLeft" ? -SEEK_S : SEEK_S) / (shiftKey ? 10 : 1))),
  },
  { keys: [",", "."], help: "Earlier or later part of a long recording", run: ({ key }) => stepPart(key === "," ? -1 : 1) },
  { keys: ["e"], help: "Select the next segment, and play it", run: whenHeard(() => timeline.next()) },
  { keys: ["n"], help: "New segment at the playhead", run: whenHeard(() => timeline.add()) },
  {
    keys: ["i", "o"], help: "Move the segment's start (in) or end (out) to the playhead",
    run: whenHeard(({ key }) => timeline.setEdge(key.toLowerCase() === "i" ? "start_s" : "end_s")),
  },
  { keys: ["l"], help: "Label the segment; Enter confirms", run: whenHeard(() => timeline.editLabel()) },
  { keys: ["Delete", "Backspace"], help: "Remove the segment", run: whenHeard(() => timeline.remove()) },
  { keys: ["Escape"], help: "Select no segment", run: whenHeard(() => timeline.deselect()) },
]);
document.addEventListener("keydown", (event) => {
  const isUndo = (event.ctrlKey || event.metaKey) && !event.shiftKey && event.key === "z";
  if (isUndo && !event.repeat && !event.target.closest("input")) act(undo);
});

for (const button of byId("verdicts").children) button.onclick = () => decide(button.value);
byId("undo").onclick = () => act(undo);
byId("play").onclick = whenHeard(() => player.toggle());
byId("part-before").onclick = () => stepPart(-1);
byId("part-after").onclick = () => stepPart(1);
byId("goal").oninput = () => showProgress(isSampling);
byId("goal").onkeydown = ({ key, target }) => ["Enter", "Escape"].includes(key) && target.blur();
byId("start-sample").onclick = () => {
  if (!isSampling) filters.order.value = "sample";
  act(loadQueue);
};
byId("filters").onchange = ({ target }) => {
  if (target === filters.verdict && target.value === "unsure") filters.shown.value = "reviewed";
  target.blur(); // or S would choose "Single" in the list
  act(loadQueue);
};
autoplay.checked = localStorage.getItem("solomix-autoplay") !== "false";
autoplay.onchange = () => {
  localStorage.setItem("solomix-autoplay", autoplay.checked);
  autoplay.blur();
};
player.addEventListener("change", drawTransport);
// Turning the page under a half-typed label would make keys of its other letters.
player.addEventListener("ended", () => autoplay.checked && hasPart(1) && !turning && !timeline.isEditing && stepPart(1));

for (const [name, value] of new URLSearchParams(location.search)) {
  const filter = filters.namedItem(name);
  if (!filter) continue;
  filter.value = name === "label" ? `=${value}` : value;
  filter.selectedIndex = Math.max(filter.selectedIndex, 0);
}
act(loadQueue);
