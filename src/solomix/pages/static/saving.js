// Every answer goes to the server through an Outbox, and the page's #saved always says where they stand.
import { byId, counted, post, write } from "./common.js";

const SAVE_WITHIN_MS = 10_000;
const SLOW_AFTER_MS = 1_500;
const RETRY_AFTER_MS = 1_000;

/** Twenty random letters and digits. `crypto.randomUUID` is missing on pages that are served over plain HTTP. */
export function newId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(10)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/**
 * Sends saves one at a time and in order, each until the server takes or refuses it. So the server must count a
 * save that comes twice only once. Saves that wait are also kept in the browser, under `name`, and the next page
 * of that name sends them.
 *
 * A save is {address, body}, with anything else that JSON can hold. The page is told through
 * `onSaved(save, reply)` and `onRefused(save, error)`, when the save has left `waiting`.
 */
export class Outbox {
  waiting = [];
  #prefix;
  #listeners;
  #isSending = false;
  #isSlow = false;
  #problem = "";
  #wasRefused = false;

  constructor(name, listeners) {
    [this.#prefix, this.#listeners] = [`solomix outbox ${name} `, listeners];
    const left = Object.keys(localStorage).filter((key) => key.startsWith(this.#prefix)).sort();
    this.waiting = left.map((key) => JSON.parse(localStorage.getItem(key)));
    addEventListener("beforeunload", (event) => this.waiting.length && event.preventDefault());
    this.#sendAll();
  }

  add(save) {
    // The keys sort by time, also for two saves within one millisecond.
    const time = Math.max(Date.now(), (this.waiting.at(-1)?.time ?? 0) + 1);
    const kept = { ...save, time, key: `${this.#prefix}${time} ${newId()}` };
    this.waiting.push(kept);
    localStorage.setItem(kept.key, JSON.stringify(kept));
    this.#sendAll();
  }

  async #sendAll() {
    this.#draw();
    if (this.#isSending) return;
    this.#isSending = true;
    while (this.waiting.length) await this.#sendFirst();
    this.#isSending = false;
  }

  async #sendFirst() {
    const [save] = this.waiting;
    const timer = setTimeout(() => this.#draw((this.#isSlow = true)), SLOW_AFTER_MS);
    const { reply, error } = await post(save.address, save.body, SAVE_WITHIN_MS).then(
      (reply) => ({ reply }), (error) => ({ error }),
    );
    clearTimeout(timer);
    // 403 is for the link and not for this save: the command was started again, with another link.
    if (error && (!error.status || error.status >= 500 || error.status === 403)) {
      [this.#isSlow, this.#problem] = [true, error.message];
      this.#draw();
      return new Promise((resolve) => setTimeout(resolve, RETRY_AFTER_MS));
    }
    localStorage.removeItem(this.waiting.shift().key);
    [this.#isSlow, this.#problem, this.#wasRefused] = [false, "", Boolean(error)];
    this.#draw();
    // Outside this loop, so that a fault in the page cannot stop the saving.
    queueMicrotask(() => (error ? this.#listeners.onRefused(save, error) : this.#listeners.onSaved(save, reply)));
  }

  #draw() {
    const answers = counted(this.waiting.length, "answer");
    const [state, text] = this.#isSlow
      ? ["stalled", `${answers} not confirmed as saved. ${this.#problem || "The server is slow."} Still trying…`]
      : this.waiting.length ? ["saving", "Saving…"]
      : this.#wasRefused ? ["refused", "Last answer not saved"] : ["saved", "✓ All saved"];
    byId("saved").className = state;
    write(byId("saved"), text);
  }
}
