// @ts-check
// Where each place, router and OST of a site stands in a heat map.
import { decode, heatMap } from "./heat.js";
import { byID } from "./update.js";

/**
 * @typedef {object} Layout
 * @property {{name: string, size: number}[]} axes
 * @property {string[]} places
 * @property {string[]} routers
 * @property {{name: string, routers: number[]}[]} nets
 * @property {{name: string, osts: number[], indices: number[]}[]} filesystems
 */
/** @typedef {Pick<import("./heat.js").HeatMap, "blocks" | "name" | "target">} Shape */

/**
 * Cuts a grid into planes across one axis, or lists a tree's switches by name.
 * @param {Layout} layout
 * @param {number} across the axis that is constant in each plane
 * @returns {Shape}
 */
function placeShape({ axes, places }, across) {
  if (axes.length === 0) {
    const labelled = places.length <= 200;
    const blocks = labelled
      ? places.map((label, place) => ({ label, columns: 1, cells: [place] }))
      : [{ label: "", columns: places.length, cells: [...places.keys()] }];
    return { blocks, name: (place) => `switch ${places[place]}` };
  }
  const total = axes.reduce((product, axis) => product * axis.size, 1);
  const strides = axes.map((_, i) => axes.slice(i + 1).reduce((product, axis) => product * axis.size, 1));
  /** @type {(place: number, axis: number) => number} */
  const coordinate = (place, axis) => Math.floor(place / strides[axis]) % axes[axis].size;
  const sliced = axes.length > 2;
  const columns = axes[axes.length - (sliced && across === axes.length - 1 ? 2 : 1)].size;
  const blocks = Array.from({ length: sliced ? axes[across].size : 1 }, (_, at) => ({
    label: sliced ? `${axes[across].name} ${at}` : "", columns, cells: /** @type {number[]} */ ([]),
  }));
  for (let place = 0; place < total; place++) blocks[sliced ? coordinate(place, across) : 0].cells.push(place);
  return { blocks, name: (place) => axes.map((axis, i) => `${axis.name} ${coordinate(place, i)}`).join(", ") };
}

/**
 * Looks through a grid along one axis: each cell takes the highest level behind it.
 * @param {Shape} shape
 * @param {Uint8Array} levels
 * @returns {number[]}
 */
function flatten(shape, levels) {
  const [first] = shape.blocks;
  return first.cells.map((_, i) => shape.blocks.map((block) => block.cells[i]).reduce((a, b) => (levels[b] > levels[a] ? b : a)));
}

/**
 * @param {Layout} layout
 * @param {boolean} byNet
 * @returns {Shape}
 */
function routerShape({ nets, routers }, byNet) {
  // Nets that have the very same routers share a block.
  /** @type {Map<string, Layout["nets"]>} */
  const alike = new Map();
  for (const net of nets) alike.set(String(net.routers), [...(alike.get(String(net.routers)) ?? []), net]);
  const blocks = byNet
    ? [...alike.values()].map(([first, ...rest]) => ({
      label: rest.length > 0 ? `${first.name} +${rest.length}` : first.name, columns: first.routers.length, cells: first.routers,
    }))
    : [{ label: "", columns: routers.length, cells: [...routers.keys()] }];
  /** @param {number} router */
  const served = (router) => nets.filter((net) => net.routers.includes(router)).map((net) => net.name).join(", ");
  return { blocks, name: (router) => `router ${routers[router]} (${served(router)})`, target: (router) => ["router", routers[router]] };
}

/**
 * @param {Layout} layout
 * @returns {Shape}
 */
function ostShape({ filesystems }) {
  const names = new Map(filesystems.flatMap((fs) => fs.osts.map((ost, i) => [ost, `${fs.name}-OST${fs.indices[i].toString(16).padStart(4, "0")}`])));
  return {
    blocks: filesystems.map((fs) => ({ label: filesystems.length > 1 ? fs.name : "", columns: fs.osts.length, cells: fs.osts })),
    name: (ost) => names.get(ost) ?? "",
    target: (ost) => ["ost", names.get(ost) ?? ""],
  };
}

/**
 * Shows a grid from two sides, since a path along the line of sight is a single cell from one.
 * @param {Layout} layout
 * @param {Uint8Array} levels
 * @returns {Shape}
 */
function sightsShape(layout, levels) {
  if (layout.axes.length < 3) return placeShape(layout, 0);
  const shapes = [placeShape(layout, 0), placeShape(layout, 1)];
  const blocks = shapes.map((shape, axis) => ({ label: `seen along ${layout.axes[axis].name}`, columns: shape.blocks[0].columns, cells: flatten(shape, levels) }));
  return { blocks, name: shapes[0].name };
}

/** @type {WeakMap<Element, string>} What each canvas was drawn from. */
const drawn = new WeakMap();

/** Draws each map of the view whose figures or width have changed. */
export function drawMaps() {
  const layoutText = byID("view").dataset.layout ?? "";
  for (const holder of byID("view").querySelectorAll(".map")) {
    const text = holder.getAttribute("data-map") ?? "", width = holder.clientWidth, source = width + text + layoutText;
    if (holder.firstElementChild && drawn.get(holder.firstElementChild) === source) continue;
    /** @type {Layout} */
    const layout = JSON.parse(layoutText);
    /** @type {{shape: "places" | "sights" | "nets" | "routers" | "osts", levels: string, states: Record<number, string> | null, across: number, height: number}} */
    const map = JSON.parse(text);
    const levels = decode(map.levels);
    const shape = {
      places: () => placeShape(layout, map.across), sights: () => sightsShape(layout, levels),
      nets: () => routerShape(layout, true), routers: () => routerShape(layout, false), osts: () => ostShape(layout),
    }[map.shape]();
    const canvas = heatMap({ ...shape, levels, states: map.states, height: map.height }, width);
    drawn.set(canvas, source);
    holder.replaceChildren(canvas);
  }
}
