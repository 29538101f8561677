// @ts-check
// Fetches the view that the address names, keeps it up to date, and says so when it is not.
import { drawMaps } from "./maps.js";
import { followPointer, refreshTip } from "./pointer.js";
import { byID, update } from "./update.js";

/** Milliseconds between an answer and the next request. */
const period = 2000;
/** After this long without an answer, what is shown is called stale. */
const overdue = 2500;

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const when = /** @type {HTMLInputElement} */ (byID("when"));
const find = /** @type {HTMLInputElement} */ (byID("find"));

let request = new AbortController();
let timer = 0;
/** @type {Date | undefined} */
let answered;
/** Whether the reader has changed the time's field and not yet gone there. */
let editing = false;

/** Moves a token from the address into this browser, so that addresses can be shared without it. */
function keepToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return;
  localStorage.setItem("ostler-token", encodeURIComponent(token));
  history.replaceState(null, "", location.pathname + location.search);
}

/**
 * @param {string} level
 * @param {string} verdict
 * @param {string} [notice] why what is shown cannot be trusted
 */
function judge(level, verdict, notice = "") {
  const text = `${{ well: "✓", ill: "▲" }[level] ?? "?"} ${verdict}`;
  // Writing the same words again would have screen readers say them again.
  if (byID("verdict").textContent !== text) Object.assign(byID("verdict"), { textContent: text, className: level });
  Object.assign(byID("notice"), { textContent: notice, hidden: !notice });
  main.classList.toggle("stale", notice !== "");
}

/** @param {string} why */
function callStale(why) {
  if (answered) judge("stale", `Out of date since ${answered.toTimeString().slice(0, 8)}`, `${why} What is below is from then. The page keeps trying.`);
  else judge("stale", "Nothing is known", `${why} The page keeps trying.`);
}

/** @param {string} html */
function show(html) {
  const began = performance.now();
  const next = /** @type {HTMLElement} */ (new DOMParser().parseFromString(html, "text/html").getElementById("view"));
  const { site = "", title = "", verdict = "", level = "", at } = next.dataset;
  update(byID("view"), next);
  answered = new Date();
  judge(level, verdict);
  byID("site").textContent = site;
  byID("verdict").setAttribute("href", document.querySelector("#tabs a")?.getAttribute("href") ?? "?");
  document.title = `${title} · ${site} · ostler`;
  if (!editing && document.activeElement !== when) {
    const shown = Number(at) > 0 ? new Date(1000 * Number(at)) : answered;
    when.value = new Date(shown.getTime() - 60000 * shown.getTimezoneOffset()).toISOString().slice(0, 19);
  }
  drawMaps();
  refreshTip();
  performance.clearMeasures("draw");
  performance.measure("draw", { start: began });
}

/** Asks for the view now, in place of any request that is under way or due. */
async function refresh() {
  request.abort();
  clearTimeout(timer);
  const { signal } = (request = new AbortController());
  const query = new URLSearchParams(location.search);
  query.set("zone", Intl.DateTimeFormat().resolvedOptions().timeZone);
  query.set("width", String(main.clientWidth));
  const token = localStorage.getItem("ostler-token");
  const silent = "The controller does not answer.";
  const watchdog = setTimeout(callStale, overdue, silent);
  const answer = await fetch(`page/view?${query}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {}, signal: AbortSignal.any([signal, AbortSignal.timeout(15000)]),
  }).then(async (response) => ({ response, text: await response.text() })).catch(() => undefined);
  clearTimeout(watchdog);
  if (signal.aborted) return;
  timer = setTimeout(() => (document.hidden ? callStale("The page rests while it is hidden.") : refresh()), period);
  // A proxy may answer in the controller's place, with an error or a login page of its own.
  if (answer?.response.ok && answer.text.startsWith('<div id="view"')) show(answer.text);
  else if (answer?.response.status === 503 && answer.response.headers.get("Content-Type")?.startsWith("text/plain")) callStale(answer.text.trim());
  else callStale(silent);
}

/** @param {string} address */
async function go(address) {
  const title = byID("view").dataset.title;
  history.pushState(null, "", address);
  editing = false;
  await refresh();
  if (byID("view").dataset.title === title) return;
  scrollTo(0, 0);
  if (!document.activeElement?.closest("header, #tabs")) main.focus({ preventScroll: true });
}

/**
 * Goes to a subject at the time that is shown, or to another time of the same view.
 * @param {string} key
 * @param {string | Date} value
 */
function goTo(key, value) {
  const query = new URLSearchParams(location.search);
  if (typeof value === "string") {
    for (const old of [...query.keys()]) if (old !== "at" && old !== "span") query.delete(old);
    query.set(key, value);
  } else {
    query.set(key, value.toISOString().replace(/\.\d+/, ""));
  }
  void go(`?${query}`);
}

document.addEventListener("click", (event) => {
  const link = event.target instanceof Element ? event.target.closest("a") : null;
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  void go(link.href);
});
when.oninput = () => (editing = true);
byID("travel").onsubmit = (event) => {
  event.preventDefault();
  goTo("at", new Date(when.value));
};
byID("search").onsubmit = (event) => {
  event.preventDefault();
  if (find.value.trim()) goTo("find", find.value.trim());
};
onpopstate = () => {
  keepToken();
  void refresh();
};
onresize = drawMaps;
document.onvisibilitychange = () => document.hidden || refresh();
followPointer(goTo);
keepToken();
void refresh();
