// Which metrics and labels the series come from. A click on one plots it.

import { explain, get } from "./api.js";
import { byId, empty, html, show } from "./dom.js";
import { plot } from "./explore.js";
import * as format from "./format.js";

/** @typedef {{name: string, value: number}} Entry */

const ROWS = 10;
const RANKINGS = ["top-metrics", "top-labels", "top-names"];

export async function refreshRankings() {
  /** @type {Record<string, Entry[]>} */
  let tsdb;
  try {
    // Metric names count as labels there, and are left out here.
    tsdb = await get("api/v1/status/tsdb", { limit: String(10 * ROWS) });
  } catch (error) {
    return RANKINGS.forEach((id) => show(byId(id), empty(`Not available: ${explain(error)}.`)));
  }
  const [metrics, labels, names] = RANKINGS;
  showRanking(metrics, tsdb.seriesCountByMetricName, (name) => format.selector([["__name__", name]]));
  showRanking(
    labels,
    tsdb.seriesCountByLabelValuePair.filter(({ name }) => !name.startsWith("__name__=")),
    (pair) => {
      const equals = pair.indexOf("=");
      return format.selector([[pair.slice(0, equals), pair.slice(equals + 1)]]);
    },
  );
  showRanking(names, tsdb.labelValueCountByLabelName, (name) => `{${format.matcher(name, "", "!=")}}`);
}

/** @type {(id: string, entries: Entry[], selectorOf: (name: string) => string) => void} */
function showRanking(id, entries, selectorOf) {
  if (!entries.length) return show(byId(id), empty("None in memory."));
  show(
    byId(id),
    ...entries.slice(0, ROWS).map(({ name, value }) => {
      const selector = selectorOf(name);
      const row = html(
        "button",
        { title: `Plot ${selector}`, "--share": `${(100 * value) / entries[0].value}%` },
        html("span", {}, name),
        html("b", {}, format.whole(value)),
      );
      row.addEventListener("click", () => plot(selector));
      return row;
    }),
  );
}
