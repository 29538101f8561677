// @ts-check
// The panels that show the machine.
import { decode, heatMap, unknown } from "./heat.js";
import { gainRange, gainText } from "./jobs.js";
import { ostShape, placeShape, routerShape } from "./maps.js";
import { byID, clock, count, element, empty, rate, update } from "./text.js";

/** @typedef {import("./maps.js").Layout} Layout */
/** @typedef {{plan: number, frozen: boolean, settled: boolean, lag: number, clients: number[], servers: number[]}} Rollout */
/**
 * @typedef {object} Machine
 * @property {string} site
 * @property {number} agents
 * @property {number} connected
 * @property {number | null} traffic
 * @property {string} places
 * @property {string} routerLoads
 * @property {string[]} routerStates
 * @property {string} ostLoads
 * @property {string} ostFill
 * @property {string[]} ostStates
 * @property {string[]} busiest
 * @property {string[]} findings
 * @property {number} findingCount
 * @property {number} running
 * @property {import("./jobs.js").Job[]} jobs
 * @property {Rollout} rollout
 * @property {{time: number, text: string}[]} events
 */

/**
 * @param {Layout} layout
 * @param {Machine} machine
 * @param {number} across
 */
export function drawMachine(layout, machine, across) {
  drawFigures(machine);
  byID("attention").hidden = machine.findingCount === 0;
  const more = machine.findingCount - machine.findings.length;
  update(byID("findings"), machine.findings.concat(more > 0 ? [`and ${count(more)} more`] : []).map((text) => element("li", {}, text)));
  drawLinks(layout, machine, across);
  const width = byID("routers").clientWidth;
  byID("routers").replaceChildren(layout.nets.length === 0 ? empty("The servers stand on the fabric, so there are no routers.")
    : heatMap({ ...routerShape(layout, true), levels: decode(machine.routerLoads), states: machine.routerStates, height: 330 }, width));
  const osts = { ...ostShape(layout), states: machine.ostStates, height: 60 + 40 * layout.filesystems.length };
  byID("osts").replaceChildren(
    element("h3", {}, "Load"), heatMap({ ...osts, levels: decode(machine.ostLoads) }, width),
    element("h3", {}, "Space in use"), heatMap({ ...osts, levels: decode(machine.ostFill) }, width));
  drawRollout(machine.rollout);
  const events = machine.events.map((event) => element("li", {}, element("time", {}, clock(event.time)), event.text));
  update(byID("events"), events.length > 0 ? events : [element("li", { className: "empty" }, "Nothing has happened yet.")]);
}

/** @param {Machine} machine */
function drawFigures(machine) {
  /** @type {(states: string[], well: string) => string} */
  const share = (states, well) => (states.length === 0 ? "none" : `${count(states.filter((state) => state === well).length)} of ${count(states.length)}`);
  const gains = machine.jobs.filter((job) => job.running).map(gainRange).filter(({ high }) => high > 0);
  /** @param {"low" | "high"} end */
  const median = (end) => {
    const sorted = gains.map((range) => range[end]).sort((a, b) => a - b);
    return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
  };
  update(byID("figures"), [
    ["File system traffic", rate(machine.traffic)],
    ["Running jobs", count(machine.running)],
    ["Median gain, modelled", gains.length > 0 ? gainText({ low: median("low"), high: median("high") }) : "–"],
    ["Routers up", share(machine.routerStates, "up")],
    ["OSTs active", share(machine.ostStates, "active")],
    ["Agents connected", `${count(machine.connected)} of ${count(machine.agents)}`],
  ].map(([name, figure]) => element("div", {}, element("dt", {}, name), element("dd", {}, figure))));
}

/**
 * @param {Layout} layout
 * @param {Machine} machine
 * @param {number} across
 */
function drawLinks(layout, machine, across) {
  const links = byID("links"), levels = decode(machine.places);
  byID("busiest").textContent = machine.busiest.length > 0 ? `busiest: ${machine.busiest[0]}` : "";
  if (layout.axes.length + layout.places.length === 0) {
    byID("links-caption").textContent = "";
    links.replaceChildren(empty("The site file describes no links, so there is no map of them."));
    return;
  }
  byID("links-caption").textContent = levels.every((level) => level === unknown)
    ? "no agent reports link counters" : `the busiest link out of each ${layout.fabric === "torus" ? "place" : "switch"} of the ${layout.fabric}`;
  links.replaceChildren(heatMap({ ...placeShape(layout, across), levels, height: 340 }, links.clientWidth));
}

/** @param {Rollout} rollout */
function drawRollout(rollout) {
  const sides = /** @type {const} */ (["clients", "servers"]).filter((side) => rollout[side][0] > 0);
  const progress = rollout.settled ? "settled" : `under way for ${rollout.lag.toFixed(0)} s`;
  byID("plan").textContent = (rollout.plan > 0 ? `plan ${rollout.plan}` : "the site's own table") +
    (rollout.frozen ? ", frozen" : sides.length > 0 ? ", " + progress : "");
  byID("rollout").replaceChildren(...(sides.length === 0 ? [empty("No node applies routes; ostler only advises.")] : sides.map((side) => {
    const [applying, sent, accepted, applied] = rollout[side];
    const text = `${count(applying)} ${side}: ${count(sent)} sent, ${count(accepted)} accepted, ${count(applied)} applied`;
    return element("p", {}, text, element("progress", { max: applying, value: applied, ariaLabel: text }));
  })));
}
