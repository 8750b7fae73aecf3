// The review page: a queue of clips, the one on the stage, and the keys that decide it.
import { byId, clamp, count, counted, element, fetched, onReturn, showFailure, write } from "./common.js";
import { Decisions, saidOf, standingOf } from "./decisions.js";
import { bindAnswer, bindKeys } from "./keys.js";
import { QueueList } from "./list.js";
import { Progress } from "./progress.js";
import { Stage, secondsIn } from "./stage.js";
import { Timeline } from "./timeline.js";

const AHEAD = 3, SEEK_S = 1, SEARCH_AFTER_MS = 250;
const filters = byId("filters").elements, autoplay = byId("autoplay").firstChild;
const newLabel = byId("relabel").elements.label;

// The rows as they stood when the filters last changed. `drawn` are those that a random sample brought up.
let queue = { rows: [], drawn: new Set(), query: "" };
let position = 0; // past the end when all is done
let wantedPosition = 0; // ahead of `position` while a clip loads
let turns = 0; // counts moves, so that a slow one gives way to a later one

const decisions = new Decisions(document.querySelector("[data-run]").dataset.run, {
  onChange: draw,
  onSaved: (news) => {
    write(byId("last"), news);
    progress.refresh();
  },
  onRefused: ({ body }, { message }) => {
    showFailure(`Not saved. ${message}`, { label: "Show that clip", run: () => loadQueue(body.clip_id) });
    progress.refresh();
  },
});
const stage = new Stage();
const timeline = new Timeline(stage, saveSegments);
const list = new QueueList(decisions, ({ clip_id }) => linkTo(clip_id), (index) => goTo(index));
const progress = new Progress(startSample);

/** The clip on the stage, with what has been decided since it came. */
const shownClip = () => stage.clip && decisions.clip(stage.clip.row);
const linkTo = (clip) => `?${queue.query}${clip ? `&${new URLSearchParams({ clip })}` : ""}`;

/** Fetch the queue that the filters describe, and open it at the clip with this id, or else at its start. */
async function loadQueue(clip = null) {
  const isSample = filters.order.value.startsWith("sample"), query = new URLSearchParams(), turn = ++turns;
  for (const filter of filters) {
    filter.disabled = isSample && filter !== filters.order; // a filtered sample would not be random
    if (filter.value && !filter.disabled) query.set(filter.name, filter === filters.label ? filter.value.slice(1) : filter.value);
  }
  const coming = fetched(`api/queue?${query}${clip ? `&${new URLSearchParams({ clip })}` : ""}`).then((found) => {
    if (turn === turns) decisions.forgetAllBut(stage.clip?.row);
    if (clip && found.position === null) showFailure(`This run has no clip ${clip} to review.`);
    const drawn = new Set(isSample ? found.rows.filter((row) => row !== found.outsider) : []);
    return [{ rows: found.rows, drawn, query: String(query) }, found.position ?? 0];
  });
  await turnTo(coming);
  progress.refresh(isSample);
}

function goTo(wanted, inQueue = queue) {
  wantedPosition = clamp(wanted, 0, inQueue.rows.length);
  turns++;
  return turnTo(Promise.resolve([inQueue, wantedPosition]));
}

function goToRow(row) {
  if (row === stage.clip?.row && !stage.isBusy) return;
  const rows = queue.rows.includes(row) ? queue.rows : queue.rows.toSpliced(position, 0, row);
  return goTo(rows.indexOf(row), { ...queue, rows });
}

/** `coming` gives [queue, position]. They change only with the stage, so the list never points at another clip. */
async function turnTo(coming) {
  const turn = turns;
  timeline.finishEditing();
  try {
    const clip = coming.then(([{ rows }, at]) => (at < rows.length ? decisions.load(rows[at]) : null));
    if (!(await stage.open(clip))) return;
    [queue, position] = await coming;
  } catch (error) {
    if (turn === turns) showFailure(`The clip could not be fetched. ${error.message}`);
    return void (wantedPosition = position);
  }
  wantedPosition = position;
  history.replaceState(null, "", linkTo(stage.clip?.clip_id));
  list.show(queue.rows, position);
  draw();
  if (stage.hasSound && autoplay.checked) stage.play(stage.view[0]);
  fetchAhead();
}

async function fetchAhead() {
  const turn = turns;
  for (const row of queue.rows.slice(position + 1, position + 1 + AHEAD)) {
    const clip = turn === turns && (await decisions.load(row).catch(() => null));
    if (!clip) return; // a failure is said when that clip's turn comes
    await stage.prepare(clip);
  }
}

function draw() {
  const clip = shownClip(), { length } = queue.rows;
  byId("stage").hidden = !clip;
  byId("finished").hidden = Boolean(clip);
  write(byId("finished").firstElementChild, length ? "That was the last clip" : "No clips match");
  write(byId("position"), clip ? `Clip ${count(position + 1)} of ${count(length)}` : counted(length, "clip"));
  byId("previous").disabled = position === 0;
  byId("next").disabled = !clip;
  byId("redo").disabled = !decisions.canRedo;
  list.draw();
  if (!clip) return;
  const others = clip.labels.filter((label) => label !== clip.label);
  const about = [others.length ? `Also: ${others.join(", ")}` : "", clip.captions[0]].filter(Boolean).join(" · ");
  for (const [id, text] of [["label", clip.new_label ?? clip.label ?? "No label"], ["clip-id", clip.clip_id], ["about", about]]) {
    Object.assign(byId(id), { textContent: text, title: text });
  }
  byId("clip-id").href = linkTo(clip.clip_id);
  Object.assign(byId("score"), { textContent: `${clip.verdict} ${clip.score}`, className: clip.verdict });
  byId("stage").classList.toggle("unsaved", Boolean(clip.isUnsaved));
  for (const button of byId("verdicts").children) {
    button.ariaPressed = button.value === clip.review;
    button.disabled = !stage.hasSound && button.value !== "unsure";
  }
  drawFlags(clip);
  timeline.show(clip);
  stage.drawOverview(clip.segments);
}

let flaggedRow = null;
function drawFlags(clip) {
  [byId("keep").ariaPressed, byId("drop").ariaPressed] = [clip.keep === true, clip.keep === false];
  if (flaggedRow === clip.row) return;
  flaggedRow = clip.row;
  newLabel.value = "";
  newLabel.blur();
  const items = clip.flags.map(([flag, reason]) => {
    const item = element("li", {}, element("b", {}, flag.replace("_", " ")), `: ${reason} `);
    if (flag === "duplicate" || flag === "overlapping") item.append(element("a", { href: linkTo(clip.best_copy) }, "Hear that clip"));
    return item;
  });
  if (clip.dropped) items.push(element("li", {}, "Left out, unless you keep it or give it a verdict."));
  if (!clip.label && clip.suggested_label) items.push(element("li", {}, `Model-labelled as ${clip.suggested_label}.`));
  byId("flags").replaceChildren(...items);
}

/** What `change` does not name stays as it is. */
function save(row, change, news) {
  const in_sample = queue.drawn.has(row) && Boolean(change.verdict);
  decisions.decide(row, { ...saidOf(decisions.clip(row)), segments: null, in_sample, ...change }, news);
}

/** Among flagged clips this settles the clip. Elsewhere it may still want a verdict, so it stays on the stage. */
function override(change, news) {
  timeline.finishEditing();
  save(stage.clip.row, change, news);
  if (new URLSearchParams(queue.query).has("flag")) goTo(position + 1);
}

function saveSegments(row, segments) {
  save(row, { verdict: "multi", segments }, `saved as multi, with ${counted(segments.length, "segment")}`);
}

/** An action on the clip on the stage. It is ignored while the next clip is loading, which nobody has played yet. */
const onClip = (action) => (event) => !stage.isBusy && stage.clip && action(event);
const onSound = (action) => onClip((event) => stage.hasSound && action(event));

const decide = (verdict) => (verdict === "unsure" ? onClip : onSound)(() => {
  timeline.finishEditing();
  save(stage.clip.row, { verdict }, `saved as ${verdict}`);
  goTo(position + 1);
});
const keep = onSound(() => override({ keep: true }, "saved as kept"));
const drop = onClip(() => override({ keep: false }, "saved as dropped"));
const typeLabel = onClip(() => {
  newLabel.value = shownClip().new_label ?? shownClip().suggested_label ?? "";
  newLabel.focus();
  newLabel.select();
});
const clear = onClip(() => standingOf(shownClip()) && save(stage.clip.row, { verdict: null, keep: null, label: null }, "cleared"));
const step = (by) => ({ repeat }) => !(repeat && stage.isBusy) && goTo(wantedPosition + by);

/** A decision that this tab did not make is first shown, and is undone only by a second press. */
let offeredRow = null;
async function undo() {
  timeline.finishEditing();
  if (decisions.canUndo) return goToRow(decisions.undo());
  if (stage.isBusy) return;
  if (stage.clip && offeredRow === stage.clip.row) {
    offeredRow = null;
    return decisions.undo(shownClip());
  }
  const row = await fetched("api/latest").catch(({ message }) => showFailure(message));
  if (row === null) return write(byId("last"), "There is nothing to undo");
  if (row === undefined) return;
  await goToRow(row);
  offeredRow = row;
  write(byId("last"), "This is the latest decision, from earlier or from another tab. Undo again to take it back.");
}

function redo() {
  if (decisions.canRedo) goToRow(decisions.redo());
}

/** Go on with a random sample, in this order and at this clip if they are given. */
function startSample(order = null, clipId = null) {
  filters.order.value = order ?? "sample";
  loadQueue(clipId);
}

bindKeys([
  { keys: ["s", "1"], help: "Single: keep all of it", run: decide("single") },
  { keys: ["m", "2"], help: "Multi: keep only its solo segments", run: decide("multi") },
  { keys: ["u", "3"], help: "Unsure: leave it out", run: decide("unsure") },
  { keys: ["a"], help: "Keep: accept it and its label, whatever its flags", run: keep },
  { keys: ["d"], help: "Drop: leave it out, with its segments", run: drop },
  { keys: ["t"], help: "Type another label for the clip; Enter confirms", run: typeLabel },
  { keys: ["z"], help: "Undo", control: true, run: ({ shiftKey, ctrlKey, metaKey }) => (shiftKey && (ctrlKey || metaKey) ? redo() : undo()) },
  { keys: ["y"], help: "Redo", control: true, run: redo },
  { keys: ["c"], help: "Clear your decision on this clip", run: clear },
  { keys: ["ArrowDown", "j"], help: "Next clip", repeats: true, run: step(1) },
  { keys: ["ArrowUp", "k"], help: "Previous clip", repeats: true, run: step(-1) },
  { keys: ["/"], help: "Search", run: () => filters.search.select() },
  { keys: [" "], help: "Play or pause", run: onSound(() => stage.toggle()) },
  { keys: ["r"], help: "Play from the start of the view", run: onSound(() => stage.play(stage.view[0])) },
  {
    keys: ["ArrowLeft", "ArrowRight"], help: "Back or on by a second; with Shift, a tenth", repeats: true,
    run: onSound(({ key, shiftKey }) => stage.jumpTo(stage.timeS + (key === "ArrowLeft" ? -SEEK_S : SEEK_S) / (shiftKey ? 10 : 1))),
  },
  { keys: [",", "."], help: "Earlier or later in a long recording", run: onClip(({ key }) => stage.shift(key === "," ? -1 : 1)) },
  { keys: ["g"], help: "Go to a time in a long recording", run: onClip(() => byId("go").elements.time.focus()) },
  { keys: ["e"], help: "Select the next segment, and play it", run: onSound(() => timeline.next()) },
  { keys: ["n"], help: "New segment at the playhead", run: onSound(() => timeline.add()) },
  {
    keys: ["i", "o"], help: "Move the segment's start (in) or end (out) to the playhead",
    run: onSound(({ key }) => timeline.setEdge(key.toLowerCase() === "i" ? "start_s" : "end_s")),
  },
  { keys: ["l"], help: "Label the segment; Enter confirms", run: onSound(() => timeline.editLabel()) },
  { keys: ["Delete", "Backspace"], help: "Remove the segment", run: onSound(() => timeline.remove()) },
  { keys: ["Escape"], help: "Select no segment", run: onSound(() => timeline.deselect()) },
]);
for (const button of byId("verdicts").children) bindAnswer(button, decide(button.value));
bindAnswer(byId("keep"), keep);
bindAnswer(byId("drop"), drop);
byId("relabel").onsubmit = (event) => {
  event.preventDefault();
  const label = newLabel.value.trim() || null;
  if (stage.isBusy) return;
  newLabel.blur();
  if (label !== shownClip().new_label) override({ label }, label ? `relabelled as ${label}` : "label restored");
};
bindAnswer(byId("undo"), undo);
bindAnswer(byId("redo"), redo);
byId("previous").onclick = step(-1);
byId("next").onclick = step(1);
byId("play").onclick = onSound(() => stage.toggle());
byId("earlier").onclick = onClip(() => stage.shift(-1));
byId("later").onclick = onClip(() => stage.shift(1));
byId("go").onsubmit = (event) => {
  event.preventDefault();
  const field = event.target.elements.time, timeS = secondsIn(field.value);
  field.ariaInvalid = Number.isNaN(timeS);
  if (Number.isNaN(timeS) || stage.isBusy) return;
  field.value = "";
  field.blur();
  stage.jumpTo(timeS);
};

let searchTimer = 0;
byId("filters").oninput = ({ target }) => {
  if (target === filters.verdict && target.value === "unsure") filters.shown.value = "reviewed";
  // Someone who searches wants to find the clip, reviewed or not.
  if (target === filters.search && target.value && filters.shown.value === "unreviewed") filters.shown.value = "all";
  clearTimeout(searchTimer);
  searchTimer = setTimeout(() => loadQueue(), target === filters.search ? SEARCH_AFTER_MS : 0);
};
byId("filters").onsubmit = (event) => {
  event.preventDefault();
  filters.search.blur();
};
autoplay.checked = localStorage.getItem("solomix-autoplay") !== "false";
autoplay.onchange = () => localStorage.setItem("solomix-autoplay", autoplay.checked);
stage.mayPlayOn = () => !timeline.isEditing;
stage.addEventListener("view", () => stage.clip?.row === queue.rows[position] && draw());
onReturn(() => {
  decisions.forgetAllBut(stage.clip?.row);
  list.draw();
  progress.refresh();
});

const asked = new URLSearchParams(location.search);
for (const filter of filters) {
  if (asked.has(filter.name)) filter.value = (filter === filters.label ? "=" : "") + asked.get(filter.name);
  if (filter.selectedIndex < 0) filter.selectedIndex = 0;
}
loadQueue(asked.get("clip"));
