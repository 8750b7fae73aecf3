// The side panel: what has been reviewed, the estimated precision, and the threshold that reaches a goal.
import { byId, count, counted, element, fetched, write } from "./common.js";

const LULL_MS = 200;
const POLL_MS = 5_000; // another tab or device may be deciding too
const percent = (share, round = Math.round) => `${round(Number((100 * share).toFixed(6)))}%`;
const range = ({ low, high }) => `${percent(low, Math.floor)} to ${percent(high, Math.ceil)}`;

export class Progress {
  #isSampling = false;
  #timer = 0;
  #asked = 0;

  /** `startSample(order, clipId)` takes the page to a random sample. */
  constructor(startSample) {
    this.startSample = startSample;
    byId("start-sample").onclick = () => startSample();
    byId("goal").oninput = () => this.refresh();
    byId("goal").onkeydown = ({ key, target }) => key === "Enter" && target.blur();
  }

  /** It waits for a lull in the keys, so that the server works on the next clip first. */
  refresh(isSampling = this.#isSampling) {
    this.#isSampling = isSampling;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#fetch(), LULL_MS);
  }

  async #fetch() {
    const input = byId("goal"), asked = ++this.#asked;
    const goal = (input.value && input.checkValidity() ? input.value : input.defaultValue) / 100;
    const progress = await fetched(`api/progress?goal=${goal}`).catch(() => null);
    if (asked !== this.#asked) return;
    if (progress) this.#draw(progress, goal);
    setTimeout(() => asked === this.#asked && !document.hidden && this.#fetch(), POLL_MS);
  }

  #draw(progress, goal) {
    const { counts, clips, curve, threshold, kept, skipped } = progress;
    write(byId("reviewed"), count(Object.values(counts).reduce((sum, each) => sum + each, 0)));
    write(byId("total"), `of ${counted(clips, "clip")}`);
    byId("counts").replaceChildren(...["single", "multi", "unsure"].flatMap((className, index) => [
      index ? " · " : "", element("span", { className }, `${count(counts[className] ?? 0)} ${className}`),
    ]));

    byId("waiting").hidden = !skipped;
    if (skipped) {
      const answers = counted(skipped.waiting, "later answer");
      write(byId("waiting").firstElementChild, `A clip of the random sample was skipped, so the sample leaves out ${answers} for now.`);
      byId("waiting").lastElementChild.onclick = () => this.startSample(skipped.order, skipped.clip_id);
    }

    const now = curve.find((each) => each.threshold === threshold);
    byId("estimate").hidden = !now;
    byId("advice").hidden = !curve.length;
    byId("start-sample").hidden = !kept || this.#isSampling || now?.sampled === kept;
    write(byId("start-sample"), now ? "Add to the sample" : "Review a random sample");
    write(byId("basis"), basis(now, progress));
    if (now) {
      write(byId("estimate").firstChild, percent(now.precision));
      write(byId("estimate").lastChild, now.sampled < kept ? range(now) : "exactly");
    }
    if (!curve.length) return;
    const offer = element("p", {}, ...advice(progress)); // left alone if unchanged, so that it can be copied
    if (offer.textContent !== byId("offer").textContent) byId("offer").replaceChildren(...offer.childNodes);
    drawCurve(progress, goal);
  }
}

function basis(now, { kept, threshold }) {
  if (!kept) return `It keeps no clip at the threshold of ${threshold}.`;
  if (!now) {
    return `How many of the ${counted(kept, "clip")} that it keeps are truly single? Only a random sample can tell. ` +
      "About 100 clips give the answer to within 10 points.";
  }
  const unsure = now.unsure ? ` The ${count(now.unsure)} unsure count against it.` : "";
  if (now.sampled === kept) return `You marked ${count(now.single)} of the ${counted(kept, "kept clip")} single.${unsure}`;
  return `You marked ${count(now.single)} of ${count(now.sampled)} single, drawn at random from the ` +
    `${count(kept)} kept.${unsure} The range is a 95% Clopper–Pearson interval.`;
}

function advice({ offer, threshold, curve }) {
  if (!offer) return ["So far, the sample shows no threshold that reaches it."];
  const figures = `${percent(offer.precision)} (${offer.sampled < offer.kept ? range(offer) : "all reviewed"})`;
  if (!offer.is_assured) {
    return [`A threshold of ${offer.threshold} may do, at ${figures}, but the sample is too small to be sure.`];
  }
  if (offer.threshold === threshold) {
    const mayGoLower = threshold > 0 && curve[0].threshold === threshold;
    return [`The present threshold reaches it.${mayGoLower ? " To try lower ones, review a sample of all clips." : ""}`];
  }
  return [
    "Stop the review and curate again with ", element("code", {}, `--threshold ${offer.threshold}`),
    `. That keeps ${counted(offer.kept, "clip")}, at ${figures}.`,
  ];
}

function drawCurve({ curve, offer }, goal) {
  const lowest = Math.min(curve[0].threshold, 0.9);
  const floor = Math.min(goal, ...curve.map(({ precision }) => precision)) >= 0.6 ? 0.5 : 0;
  const x = (threshold) => 32 + (204 * (threshold - lowest)) / (1 - lowest);
  const y = (share) => 6 + (88 * (1 - Math.max(share, floor))) / (1 - floor);
  const points = (name) => curve.map((each) => [x(each.threshold), y(each[name])]);
  const shape = (tag, attributes, text = "") => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.textContent = text;
    return made;
  };
  byId("advice").querySelector("svg").replaceChildren(
    ...[floor, 1].flatMap((share) => [
      shape("path", { class: "grid", d: `M32,${y(share)} H236` }),
      shape("text", { x: 28, y: y(share) + 3, "text-anchor": "end" }, percent(share)),
    ]),
    shape("text", { x: 32, y: 108 }, lowest),
    shape("text", { x: 134, y: 108, "text-anchor": "middle" }, "threshold"),
    shape("text", { x: 236, y: 108, "text-anchor": "end" }, 1),
    shape("polygon", { class: "band", points: [...points("high"), ...points("low").reverse()].join(" ") }),
    shape("polyline", { class: "line", points: points("precision").join(" ") }),
    shape("path", { class: "goal", d: `M32,${y(goal)} H236` }),
    offer ? shape("circle", { cx: x(offer.threshold), cy: y(offer.precision), r: 3 }) : "",
  );
}
