// What the page knows of each clip, with the answers that are not yet saved laid over it. Undo and redo.
import { fetched } from "./common.js";
import { Outbox, newId } from "./saving.js";

/**
 * Each save names the `revision` of the clip that it was made on, and the server refuses it if the clip has another
 * by then. Once it is saved, the clip's revision is the save's own id.
 *
 * `listeners` are onChange(), onSaved(news) and onRefused(save, error).
 */
export class Decisions {
  #clips = new Map(); // by row: all that the stage needs
  #briefs = new Map(); // by row: what the list needs
  #stale = new Set(); // rows that another tab may have changed since they were fetched
  #done = []; // this tab's steps: {clip, body, before, after}
  #undone = [];
  #outbox;
  #onChange;

  constructor(runId, { onChange, onSaved, onRefused }) {
    this.#onChange = onChange;
    this.#outbox = new Outbox(runId, {
      onSaved: ({ news }, clip) => {
        this.#remember(clip);
        onSaved(`${clip.clip_id}: ${news ?? `undone, now ${standingOf(clip) ?? "not reviewed"}`}`);
        onChange();
      },
      onRefused: (save, error) => {
        const isOther = ({ clip }) => clip.clip_id !== save.body.clip_id;
        [this.#done, this.#undone] = [this.#done.filter(isOther), this.#undone.filter(isOther)];
        onRefused(save, error);
        onChange();
        if (this.#clips.has(save.row)) this.#fetch(save.row).then(onChange, () => {});
      },
    });
  }

  get canRedo() { return this.#undone.length > 0; }
  get canUndo() { return this.#done.length > 0; }

  clip(row) { return this.#withUnsaved(this.#clips.get(row)); }
  brief(row) { return this.#withUnsaved(this.#briefs.get(row)); }

  async load(row) {
    if (!this.#clips.has(row) || this.#stale.has(row)) await this.#fetch(row);
    return this.clip(row);
  }

  async loadBriefs(rows) {
    for (const brief of await fetched(`api/briefs?${rows.map((row) => `row=${row}`).join("&")}`)) {
      keepNewer(this.#briefs, brief);
    }
  }

  /** Fetch clips anew from now on. The one on show stays, so that an answer is checked against what was seen. */
  forgetAllBut(row) {
    this.#stale = new Set([...this.#clips.keys()].filter((each) => each !== row));
    this.#briefs.clear();
  }

  /** `change` is {verdict, segments, in_sample, keep, label}, where null segments stay as they are. */
  decide(row, change, news) {
    const clip = this.clip(row), before = stateOf(clip);
    const { verdict: review, keep, label: new_label } = change;
    const after = { review, keep, new_label, segments: change.segments ?? clip.segments, revision: null };
    this.#undone = [];
    this.#done.push(this.#send({ clip, body: change, before, after, news }, "api/decisions", before, after));
  }

  /** Take back this tab's last step, or else the decision that `clip` shows. Returns the clip's row. */
  undo(clip) {
    const step = this.#done.pop() ?? {
      clip,
      body: { ...saidOf(clip), segments: clip.review === "multi" ? clip.segments : null, in_sample: clip.in_sample },
      before: { revision: null },
      after: stateOf(clip),
      news: `saved as ${standingOf(clip) ?? "not reviewed"}`,
    };
    this.#undone.push(step);
    this.#send({ ...step, body: {}, news: null }, "api/undo", step.after, step.before);
    return step.clip.row;
  }

  redo() {
    const step = this.#undone.pop();
    this.#done.push(step);
    return this.#send(step, "api/decisions", step.before, step.after).clip.row;
  }

  #send(step, address, from, to) {
    const { row, clip_id, digest } = step.clip, save_id = newId(), replaced = to.revision;
    // The clip returns to a state that other steps may know under an older revision.
    for (const state of [...this.#done, ...this.#undone].flatMap((each) => (each.clip.row === row ? [each.before, each.after] : []))) {
      if (replaced !== null && state.revision === replaced) state.revision = save_id;
    }
    to.revision = save_id;
    const body = { ...step.body, clip_id, digest, revision: from.revision, save_id };
    this.#outbox.add({ address, body, row, news: step.news, shows: { ...to } });
    queueMicrotask(this.#onChange);
    return step;
  }

  #withUnsaved(clip) {
    const unsaved = this.#outbox.waiting.filter(({ body }) => body.clip_id === clip?.clip_id);
    return clip && Object.assign({ isUnsaved: unsaved.length > 0 }, clip, ...unsaved.map(({ shows }) => shows));
  }

  async #fetch(row) { this.#remember(await fetched(`api/clips/${row}`)); }

  #remember(clip) {
    this.#stale.delete(clip.row);
    for (const known of [this.#clips, this.#briefs]) keepNewer(known, clip);
  }
}

const stateOf = ({ review, keep, new_label, segments, revision }) => ({ review, keep, new_label, segments, revision });

/** What the person has said of a clip, as the fields of a save. Each save replaces all of it. */
export const saidOf = ({ review, keep, new_label }) => ({ verdict: review, keep, label: new_label });

/** The same in one word, or null. */
export const standingOf = ({ review, keep, new_label }) =>
  keep === false ? "dropped" : review ?? (keep ? "kept" : new_label ? "relabelled" : null);

/** Replies can overtake each other. `as_of` counts the server's saves. */
function keepNewer(known, clip) {
  if (!(known.get(clip.row)?.as_of > clip.as_of)) known.set(clip.row, clip);
}
