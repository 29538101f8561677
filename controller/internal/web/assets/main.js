// @ts-check
// Fetches the controller's state every two seconds, and says whether the machine is well.
import { colors } from "./heat.js";
import { drawJobs, drawPaths, gain } from "./jobs.js";
import { drawMachine } from "./machine.js";
import { byID, clock, count, element } from "./text.js";

/** @typedef {{version: string, generation: number, ready: boolean, leader: string, machine: import("./machine.js").Machine | null}} Snapshot */

const period = 2000;
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const planes = /** @type {HTMLSelectElement} */ (byID("planes"));

/** @type {import("./maps.js").Layout | undefined} */
let layout;
/** @type {Snapshot | undefined} */
let snapshot;
let chosenID = "";
/** @type {{key: string, paths?: import("./jobs.js").Paths}} */
let traced = { key: "" };

/** @param {string} name */
async function get(name) {
  const response = await fetch(`page/${name}`, { signal: AbortSignal.timeout(15000) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

/**
 * @param {boolean} well
 * @param {string} verdict
 * @param {string} [notice]
 */
function judge(well, verdict, notice = "") {
  const text = `${well ? "✓" : "▲"} ${verdict}`;
  // Writing the same words again would have screen readers say them again.
  if (byID("verdict").textContent !== text) Object.assign(byID("verdict"), { textContent: text, className: well ? "" : "ill" });
  Object.assign(byID("notice"), { textContent: notice, hidden: !notice });
}

/** @param {Snapshot} state */
function judgeSnapshot({ machine, ready, leader }) {
  if (machine && machine.findingCount > 0) {
    judge(false, `${count(machine.findingCount)} ${machine.findingCount === 1 ? "thing needs" : "things need"} attention`);
  } else if (machine && machine.connected === 0) {
    judge(false, "No agent is connected", "Nothing is measured, so advice rests on the site file alone.");
  } else if (machine) {
    judge(true, "All is well");
  } else if (ready && leader) {
    judge(true, "This replica follows", `The replica whose API is at ${leader} leads, and only it knows the machine's state. Open the page on that host, or run “ostler status” against any replica.`);
  } else if (ready) {
    judge(false, "No site yet", "Give the controller one with “ostler site apply”.");
  } else {
    judge(false, "No leader", "This replica reaches no leader. Agents keep their routes, and jobs start without advice until there is one.");
  }
}

/** The reader's choice while it runs; else the job that gains most, which then stays chosen. */
function chosenJob() {
  const running = snapshot?.machine?.jobs.filter((job) => job.running) ?? [];
  const job = running.find(({ id }) => id === chosenID) ?? running.sort((a, b) => gain(b) - gain(a)).at(0);
  chosenID = job?.id ?? "";
  return job;
}

async function draw() {
  const machine = snapshot?.machine;
  main.hidden = !machine;
  byID("site").textContent = machine?.site ?? "";
  document.title = machine ? `${machine.site} · ostler` : "ostler";
  if (!machine || !layout) return;
  const job = chosenJob();
  const began = performance.now();
  drawMachine(layout, machine, Number(planes.value));
  drawJobs(machine.jobs, job);
  performance.clearMeasures("draw");
  performance.measure("draw", { start: began });
  // Paths change only with the advice or with what is out of use.
  const key = JSON.stringify([layout.generation, job?.id, job?.version, machine.rollout.plan, machine.routerStates, machine.ostStates]);
  if (job && key !== traced.key) {
    // The job may have ended since the snapshot.
    const paths = await get(`paths.json?job=${encodeURIComponent(job.id)}`).catch(() => undefined);
    if (job.id !== chosenID) return;
    traced = { key: paths ? key : "", paths };
  }
  drawPaths(layout, job, traced.paths, Number(planes.value));
}

async function refresh() {
  /** @type {Snapshot} */
  const next = await get("state.json");
  if (next.generation !== layout?.generation) {
    /** @type {import("./maps.js").Layout} */
    const fetched = await get("layout.json");
    if (fetched.generation !== next.generation) return; // the site changed between the two
    layout = fetched;
    planes.replaceChildren(...layout.axes.map((axis, i) => element("option", { value: String(i) }, axis.name)));
    byID("planes-label").hidden = layout.axes.length < 3;
  }
  snapshot = next;
  main.className = "";
  judgeSnapshot(next);
  byID("updated").textContent = `ostler ${next.version} · updated ${clock(Date.now())}`;
  await draw();
}

async function poll() {
  try {
    if (!document.hidden || !snapshot) await refresh();
  } catch (error) {
    main.className = "stale";
    judge(false, "The controller does not answer", `What is shown may be out of date. Trying again every two seconds (${error}).`);
  }
  setTimeout(poll, period);
}

const scale = /** @type {HTMLCanvasElement} */ (byID("scale")).getContext("2d");
colors.forEach((fillStyle, level) => scale && Object.assign(scale, { fillStyle }).fillRect(level, 0, 1, 1));
planes.onchange = onresize = draw;
byID("jobs").onclick = ({ target }) => {
  const button = target instanceof Element ? target.closest("tr")?.querySelector("button") : null;
  if (!button) return;
  chosenID = button.value;
  void draw();
  /** @type {HTMLElement | null} */ (document.querySelector("tr.chosen button"))?.focus();
};
void poll();
