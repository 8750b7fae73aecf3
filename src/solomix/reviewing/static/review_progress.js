// The side panel: what has been reviewed, the estimated precision, and the threshold that reaches a goal.
import { element, request } from "./common.js";

const byId = (id) => document.getElementById(id);
const percent = (share) => `${Math.round(100 * share)}%`;
export const count = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const LULL_MS = 200;
let latest = 0, timer = 0;

/** It waits for a lull in the keys, so that the server works on the next clip first. */
export function showProgress(isSampling) {
  clearTimeout(timer);
  timer = setTimeout(drawProgress, LULL_MS, isSampling);
}

async function drawProgress(isSampling) {
  const input = byId("goal"), asked = ++latest;
  const goal = (input.value && input.checkValidity() ? input.value : input.defaultValue) / 100;
  const progress = await request(`api/progress?goal=${goal}`).catch(() => null);
  if (!progress || asked !== latest) return;
  const { counts, clips, curve, threshold, kept, waiting } = progress;
  byId("reviewed").textContent = count(Object.values(counts).reduce((sum, each) => sum + each, 0));
  byId("total").textContent = `of ${counted(clips, "clip")}`;
  byId("counts").replaceChildren(...["single", "multi", "unsure"].flatMap((className, index) => [
    index ? " · " : "", element("span", { className }, `${count(counts[className] ?? 0)} ${className}`),
  ]));

  const now = curve.find((each) => each.threshold === threshold);
  byId("estimate").hidden = !now;
  byId("advice").hidden = !curve.length;
  byId("waiting").hidden = !waiting;
  byId("waiting").textContent = `Answers that wait for a clip that was passed over: ${count(waiting)}.`;
  byId("start-sample").hidden = !kept || (isSampling && !waiting) || now?.sampled === kept;
  byId("start-sample").textContent = waiting ? "Go to that clip" : now ? "Add to the sample" : "Review a random sample";
  byId("basis").textContent = basis(now, progress);
  if (now) {
    byId("estimate").firstChild.textContent = percent(now.precision);
    byId("estimate").lastChild.textContent = now.sampled < kept ? `${percent(now.low)} to ${percent(now.high)}` : "exactly";
  }
  if (!curve.length) return;
  byId("offer").replaceChildren(...advice(progress));
  drawCurve(progress, goal);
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
    `${count(kept)} kept.${unsure} The range is a 95% interval.`;
}

function advice({ offer, threshold, curve }) {
  if (!offer) return ["So far, the sample shows no threshold that reaches it."];
  const figures = `${percent(offer.precision)} (${percent(offer.low)} to ${percent(offer.high)})`;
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
