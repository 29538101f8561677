// @ts-check
// The table of jobs, and one job's paths beside the default's.
import { decode, heatMap } from "./heat.js";
import { flatten, ostShape, placeShape, routerShape } from "./maps.js";
import { byID, count, element, rate, update } from "./text.js";

/** @typedef {{low: number, high: number}} Gain Both are 0 where the gain is unknown. */
/**
 * @typedef {object} Job
 * @property {string} id
 * @property {number} version
 * @property {boolean} running
 * @property {number} nodes
 * @property {boolean} abstained
 * @property {boolean} steered
 * @property {Gain} gain
 * @property {number} predicted
 * @property {number} default
 * @property {number | null} measured
 * @property {string} bottleneck
 */
/** @typedef {{problem: string, seconds: number, bottleneck: string, places: string, routers: string, osts: string}} Footprint */
/** @typedef {{advised: Footprint, default: Footprint}} Paths */

/**
 * What a job gains by its advice, which is nothing if that abstains.
 * @param {Job} job
 */
export const gainRange = (job) => (job.abstained ? { low: 1, high: 1 } : job.gain);

/** @param {Job} job */
export const gain = (job) => gainRange(job).low;

/** @param {Gain} range */
export function gainText({ low, high }) {
  return high === 0 ? "unknown" : `${[...new Set([low.toFixed(2), high.toFixed(2)])].join(" to ")}×`;
}

/**
 * @param {Job[]} jobs
 * @param {Job | undefined} chosen
 */
export function drawJobs(jobs, chosen) {
  const most = Math.max(2, ...jobs.map(gain));
  /** @param {string} text */
  const number = (text) => element("td", { className: "number" }, text);
  const rows = jobs.map((job) => element("tr", { className: job === chosen ? "chosen" : job.running ? "" : "finished" },
    element("td", {}, job.running ? element("button", { value: job.id, ariaPressed: String(job === chosen) }, job.id) : `${job.id} (ended)`),
    number(count(job.nodes)),
    element("td", {}, element("progress", { max: most, value: gain(job), ariaHidden: "true" }),
      job.abstained ? "left to Lustre" : `${gainText(job.gain)}${job.steered ? ", steered" : ""}`),
    number(rate(job.default)), number(job.abstained ? "–" : rate(job.predicted)), number(rate(job.measured)),
    element("td", {}, job.bottleneck)));
  update(byID("jobs"), rows.length > 0 ? rows : [element("tr", {}, element("td", { className: "empty", colSpan: 7 }, "No job has asked for advice yet."))]);
}

/**
 * @param {import("./maps.js").Layout} layout
 * @param {Job | undefined} job
 * @param {Paths | undefined} paths
 * @param {number} across
 */
export function drawPaths(layout, job, paths, across) {
  byID("paths").hidden = !job || !paths;
  if (!job || !paths) return;
  byID("paths-job").textContent = job.id;
  const titles = { default: "Lustre's default", advised: job.abstained ? "Best plan found, not used" : "Advised" };
  for (const side of /** @type {const} */ (["default", "advised"])) {
    const panel = byID(`paths-${side}`), plan = paths[side], width = panel.clientWidth;
    const outcome = plan.problem || `${plan.seconds.toPrecision(3)} s, held back by ${plan.bottleneck}`;
    panel.replaceChildren(element("p", {}, element("b", {}, titles[side] + ": "), outcome));
    if (plan.problem) continue;
    const places = decode(plan.places);
    if (layout.axes.length > 2) {
      // Two views, since a path along the line of sight is a single cell in one.
      const sights = [across, (across + 1) % layout.axes.length];
      const views = sights.map((axis) => flatten(placeShape(layout, axis), places));
      const blocks = views.map((view, i) => ({ ...view.blocks[0], label: `seen along ${layout.axes[sights[i]].name}` }));
      panel.append(element("h3", {}, "Links"), heatMap({ ...views[0], blocks, height: 170 }, width));
    } else if (layout.axes.length + layout.places.length > 0) {
      panel.append(element("h3", {}, "Links"), heatMap({ ...placeShape(layout, across), levels: places, height: 170 }, width));
    }
    if (layout.routers.length > 0) {
      panel.append(element("h3", {}, "Routers"), heatMap({ ...routerShape(layout, false), levels: decode(plan.routers), height: 40 }, width));
    }
    panel.append(element("h3", {}, "OSTs"), heatMap({ ...ostShape(layout), levels: decode(plan.osts), height: 30 + 25 * layout.filesystems.length }, width));
  }
}
