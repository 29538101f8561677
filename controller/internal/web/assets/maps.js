// @ts-check
// Where each place, router and OST of a site stands in a heat map.

/**
 * @typedef {object} Layout
 * @property {number} generation
 * @property {string} fabric
 * @property {{name: string, size: number}[]} axes
 * @property {string[]} places
 * @property {string[]} routers
 * @property {{name: string, routers: number[]}[]} nets
 * @property {{name: string, osts: number[], indices: number[]}[]} filesystems
 */
/** @typedef {Pick<import("./heat.js").HeatMap, "blocks" | "name">} Shape */

/**
 * Cuts a grid into planes across one axis, or lists a tree's switches by name.
 * @param {Layout} layout
 * @param {number} across the axis that is constant in each plane
 * @returns {Shape}
 */
export function placeShape({ axes, places }, across) {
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
 * @returns {Shape & {levels: Uint8Array}}
 */
export function flatten(shape, levels) {
  const [first] = shape.blocks;
  const cells = first.cells.map((_, i) => shape.blocks.map((block) => block.cells[i]).reduce((a, b) => (levels[b] > levels[a] ? b : a)));
  return { blocks: [{ label: "", columns: first.columns, cells }], name: shape.name, levels };
}

/**
 * @param {Layout} layout
 * @param {boolean} byNet
 * @returns {Shape}
 */
export function routerShape({ nets, routers }, byNet) {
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
  return { blocks, name: (router) => `router ${routers[router]} (${served(router)})` };
}

/**
 * @param {Layout} layout
 * @returns {Shape}
 */
export function ostShape({ filesystems }) {
  const names = new Map(filesystems.flatMap((fs) => fs.osts.map((ost, i) => [ost, `OST ${fs.indices[i]} of ${fs.name}`])));
  return {
    blocks: filesystems.map((fs) => ({ label: filesystems.length > 1 ? fs.name : "", columns: fs.osts.length, cells: fs.osts })),
    name: (ost) => names.get(ost) ?? "",
  };
}
