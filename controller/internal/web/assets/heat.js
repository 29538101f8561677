// @ts-check
// Heat maps: labelled blocks of cells on one canvas, which stays quick with tens of thousands of cells.

/** @typedef {{label: string, columns: number, cells: number[]}} Block cells index the levels, row by row */
/**
 * @typedef {object} HeatMap
 * @property {Block[]} blocks
 * @property {Uint8Array} levels percentages
 * @property {(cell: number) => string} name
 * @property {number} height in pixels, which cells shrink to keep within
 * @property {(cell: number) => [string, string]} [target] the key and the value in the address of a cell's own view
 * @property {Record<number, string> | null} states of the cells that are not well
 */

/** @type {WeakMap<HTMLCanvasElement, (x: number, y: number) => import("./pointer.js").Spot | undefined>} */
const finders = new WeakMap();

const unknown = 255;
const labelHeight = 15;
const blockGap = 8;
const largestCell = 22;

// The scale darkens steadily, so it reads the same with any colour vision, and in grey. style.css has it too, for the key.
const stops = [[0, 232, 237, 243], [1, 190, 218, 240], [25, 115, 175, 220], [50, 58, 135, 196], [75, 40, 76, 156], [100, 30, 14, 72]];
const colors = Array.from({ length: 101 }, (_, level) => {
  const above = Math.max(stops.findIndex((stop) => stop[0] >= level), 1);
  const [low, high] = [stops[above - 1], stops[above]];
  const part = (level - low[0]) / (high[0] - low[0]);
  return `rgb(${[1, 2, 3].map((i) => Math.round(low[i] + part * (high[i] - low[i])))})`;
});

/** @param {string} base64 */
export const decode = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));

/**
 * Flows blocks into lines, as words are.
 * @param {Block[]} blocks
 * @param {number[]} labelWidths
 * @param {number} size of a cell
 * @param {number} width
 */
function arrange(blocks, labelWidths, size, width) {
  let x = 0, top = 0, bottom = 0;
  const placed = blocks.map((block, i) => {
    const columns = Math.max(Math.min(block.columns, Math.floor(width / size)), 1);
    const span = Math.max(columns * size, labelWidths[i]);
    if (x > 0 && x + span > width) [x, top] = [0, bottom + 3];
    const at = { block, columns, x, y: top + (block.label ? labelHeight : 0) };
    x += span + blockGap;
    bottom = Math.max(bottom, at.y + Math.ceil(block.cells.length / columns) * size);
    return at;
  });
  return { placed, height: bottom };
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {number} x
 * @param {number} y
 * @param {number} side
 * @param {number} level
 * @param {string} [state]
 */
function drawCell(pen, x, y, side, level, state) {
  const well = state === undefined;
  pen.fillStyle = !well ? "#ffab40" : level === unknown ? "#aab3bf" : colors[level];
  if (well && level === unknown) {
    const dot = side > 8 ? 2 : 1, inset = Math.floor((side - dot) / 2);
    pen.fillRect(x + inset, y + inset, dot, dot);
    return;
  }
  pen.fillRect(x, y, side, side);
  if (well) return;
  pen.beginPath();
  pen.moveTo(x + 1, y + side - 1);
  pen.lineTo(x + side - 1, y + 1);
  pen.moveTo(x + 1, y + 1);
  pen.lineTo(x + side - 1, y + side - 1);
  pen.stroke();
}

/**
 * Returns a canvas of that width.
 * @param {HeatMap} map
 * @param {number} width
 */
export function heatMap(map, width) {
  const canvas = Object.assign(document.createElement("canvas"), { role: "img" });
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const font = "10px Inter, system-ui, sans-serif";
  pen.font = font;
  const labelWidths = map.blocks.map((block) => Math.ceil(pen.measureText(block.label).width));
  let size = largestCell;
  while (size > 2 && arrange(map.blocks, labelWidths, size, width).height > map.height) size--;
  // Where labels alone take more than the height, small cells would gain nothing.
  if (size === 2 && map.blocks.length > 40 && map.levels.length < 5000) size = 6;
  const { placed, height } = arrange(map.blocks, labelWidths, size, width);
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  canvas.style.width = `${width}px`;
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font, strokeStyle: "#1b2430", lineWidth: 1.5 });
  let highest = -1;
  for (const { block, columns, x, y } of placed) {
    pen.fillStyle = "#566274";
    pen.fillText(block.label, x, y - 4);
    block.cells.forEach((cell, i) => {
      const level = map.levels[cell];
      drawCell(pen, x + (i % columns) * size, y + Math.floor(i / columns) * size, size > 5 ? size - 1 : size, level, map.states?.[cell]);
      if (level !== unknown && (highest < 0 || level > map.levels[highest])) highest = cell;
    });
  }
  canvas.ariaLabel = highest < 0 ? "Heat map with nothing measured" : `Heat map; the highest is ${describe(map, highest)}`;
  finders.set(canvas, (left, top) => {
    for (const { block, columns, x, y } of placed) {
      const column = Math.floor((left - x) / size), row = Math.floor((top - y) / size);
      const cell = column >= 0 && column < columns ? block.cells[row * columns + column] : undefined;
      if (cell !== undefined) return { text: describe(map, cell), target: map.target?.(cell) };
    }
    return undefined;
  });
  return canvas;
}

/**
 * Names the cell at a point of a map, and gives its figure.
 * @param {HTMLCanvasElement} canvas
 * @param {number} x
 * @param {number} y
 */
export const cellAt = (canvas, x, y) => finders.get(canvas)?.(x, y);

/**
 * @param {HeatMap} map
 * @param {number} cell
 */
function describe(map, cell) {
  const level = map.levels[cell] === unknown ? "unknown" : `${map.levels[cell]}%`, state = map.states?.[cell];
  return `${map.name(cell)}: ${level}${state ? ", " + state : ""}`;
}
