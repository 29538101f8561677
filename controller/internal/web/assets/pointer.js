// @ts-check
// The tip that gives the figure under the pointer, and clicks on maps and plots.
import { cellAt } from "./heat.js";
import { byID } from "./update.js";

/** @typedef {{text: string, target?: [string, string | Date]}} Spot What is under the pointer, and where a click leads. */

/** @type {{x: number, y: number} | undefined} */
let pointer;

/**
 * @param {HTMLElement} plot
 * @param {number} across the share of its width
 * @returns {Spot | undefined}
 */
function timeAt(plot, across) {
  /** @type {{from: number, to: number, left: number, right: number, points: [number, number, string][]}} */
  const { from, to, left, right, points } = JSON.parse(plot.dataset.plot ?? "");
  if (across < left || across > right) return undefined;
  const time = from + ((to - from) * (across - left)) / (right - left), date = new Date(1000 * time);
  const point = points.find(([start, end]) => start <= time && time <= end);
  return { text: `${date.toTimeString().slice(0, 8)}: ${point?.[2] ?? "unknown"}`, target: ["at", date] };
}

/** @param {{x: number, y: number}} point */
function spotAt({ x, y }) {
  const under = document.elementFromPoint(x, y);
  if (!(under instanceof HTMLElement)) return undefined;
  const box = under.getBoundingClientRect();
  if (under instanceof HTMLCanvasElement) return cellAt(under, x - box.left, y - box.top);
  return under.dataset.plot ? timeAt(under, (x - box.left) / box.width) : undefined;
}

/** Gives the tip the figure that is under the pointer now. */
export function refreshTip() {
  const spot = pointer && spotAt(pointer);
  const tip = Object.assign(byID("tip"), { textContent: spot?.text ?? "", hidden: !spot });
  document.body.classList.toggle("pointing", spot?.target !== undefined);
  if (!pointer || !spot) return;
  tip.style.left = `${Math.max(Math.min(pointer.x + 12, innerWidth - tip.offsetWidth - 20), 0)}px`;
  tip.style.top = `${pointer.y + 16}px`;
}

/** @param {(key: string, value: string | Date) => void} goTo */
export function followPointer(goTo) {
  document.onpointermove = ({ clientX: x, clientY: y }) => {
    pointer = { x, y };
    refreshTip();
  };
  document.documentElement.onpointerleave = () => {
    pointer = undefined;
    refreshTip();
  };
  document.onscroll = refreshTip;
  document.addEventListener("click", ({ clientX: x, clientY: y, target }) => {
    const spot = target instanceof Element && target.matches("canvas, .plot") ? spotAt({ x, y }) : undefined;
    if (spot?.target) goTo(...spot.target);
  });
}
