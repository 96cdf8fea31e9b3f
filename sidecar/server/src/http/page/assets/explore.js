// The selector box. What it plots is kept in the address, so that it can be reloaded and shared.

import { explain, get } from "./api.js";
import { Chart } from "./chart.js";
import { byId, html, show } from "./dom.js";
import * as format from "./format.js";

/** @import {Plot, Series} from "./api.js" */

/** @typedef {{selector: string, minutes: number}} Request */

/** The colours in the style sheet. Further lines repeat them, dashed. */
const COLOURS = 10;

/** A longer range changes slowly and costs more, so it is plotted again only on request. */
const MAX_LIVE_MINUTES = 60;

const input = /** @type {HTMLInputElement} */ (byId("selector"));
const span = /** @type {HTMLSelectElement} */ (byId("span"));
const chart = new Chart(byId("plot"), "The samples of the selected series");

/** @type {Request | undefined} What was last asked for, whatever is being typed. */
let wanted;
/** How far the store's clock is ahead of this browser's. */
let skewMs = 0;

/** @param {number} nowMs By the store's clock. */
export function startExploring(nowMs) {
  skewMs = nowMs - Date.now();
  byId("explore").addEventListener("submit", (event) => {
    event.preventDefault();
    submit();
  });
  span.addEventListener("change", submit);
  addEventListener("hashchange", restore);
  restore();
}

/** @param {string} selector */
export function plot(selector) {
  input.value = selector;
  byId("explore").parentElement?.scrollIntoView({ block: "start" });
  submit();
}

export async function refreshPlot() {
  if (wanted && wanted.minutes <= MAX_LIVE_MINUTES) await load(wanted);
}

function restore() {
  const saved = new URLSearchParams(location.hash.slice(1));
  input.value = saved.get("match") ?? input.value;
  span.value = [...span.options].find(({ value }) => value === saved.get("minutes"))?.value ?? span.value;
  submit();
}

function submit() {
  const selector = input.value.trim();
  wanted = selector ? { selector, minutes: Number(span.value) } : undefined;
  if (!wanted) return showNoPlot("Type a selector, or pick a metric or a label below. For PromQL, connect Grafana.");
  history.replaceState(null, "", `#${new URLSearchParams({ match: selector, minutes: span.value })}`);
  load(wanted);
}

/** @param {Node | string} note */
function showNoPlot(note) {
  byId("plot").hidden = true;
  show(byId("plot-note"), note);
}

/** @param {Request} request */
async function load(request) {
  const end = Date.now() + skewMs;
  const start = end - request.minutes * 60_000;
  /** @type {Plot | string} */
  const answer = await get("page/plot", {
    "match[]": request.selector,
    start: new Date(start).toISOString(),
    end: new Date(end).toISOString(),
  }).catch(explain);
  if (request !== wanted) return;
  if (typeof answer === "string")
    return showNoPlot(html("span", { class: "error" }, answer.replace('invalid parameter "match[]": ', "")));
  const { series, more } = answer;
  if (!series.length) return showNoPlot("No series of this selector has a sample in this time.");

  // The legend names only what tells the series apart.
  const isCommon = (/** @type {[string, string]} */ [name, value]) =>
    series.every(({ labels }) => labels[name] === value);
  const common = format.selector(Object.entries(series[0].labels).filter(isCommon));
  const nameOf = (/** @type {Series} */ { labels }) =>
    format.selector(Object.entries(labels).filter((label) => !isCommon(label)));
  const notes = [
    more ? `The first ${series.length} series; narrow the selector to see others.` : `${series.length} series.`,
    series.some(({ samples, points }) => samples > points.length) && "Thinned to the highs and lows.",
    series.some(({ histogram }) => histogram) && "A histogram is drawn as its count.",
  ];
  show(byId("plot-note"), series.length > 1 && common && html("code", {}, common), notes.filter(Boolean).join(" "));
  byId("plot").hidden = false;
  chart.draw({
    range: [start, end],
    text: format.number,
    legendText: format.precise,
    lines: series.map((one, index) => ({
      name: nameOf(one) || common,
      points: one.points,
      style: `c${index % COLOURS}${index < COLOURS ? "" : " dashed"}`,
    })),
  });
}
