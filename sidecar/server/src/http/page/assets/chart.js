// A line chart whose legend shows the values under the pointer, and the time axis that it shares with the timeline.

import { html, show, svg } from "./dom.js";
import * as format from "./format.js";

/** @import {Point, Range} from "./api.js" */

/**
 * @typedef {object} Line
 * @property {string} name
 * @property {Point[]} points
 * @property {string} style CSS classes.
 * @property {boolean} [filled]
 * @property {string} [missing] What the legend says where there is no value.
 *
 * @typedef {object} Drawing
 * @property {Line[]} lines
 * @property {Range} range
 * @property {format.Format} text
 * @property {format.Format} [legendText]
 * @property {number} [leastStep] Between the axis's values.
 * @property {number} [emptyTop] Starts the axis at 0, and ends it here while there is no value above that.
 */

/** How far beyond the end of a line the pointer still reads its value. */
const REACH_PIXELS = 8;

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const TIME_STEPS = [
  ...[10, 15, 30].map((count) => count * SECOND),
  ...[1, 2, 5, 10, 15, 30].map((count) => count * MINUTE),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14].map((count) => count * DAY),
];

/**
 * Round local times, far enough apart for their labels, each with its share of the way through the range.
 * @param {Range} range
 * @param {number} width In pixels.
 * @returns {{share: number, label: string}[]}
 */
export function timeTicks([first, last], width) {
  const least = (last - first) / Math.max(2, width / 84);
  const step = TIME_STEPS.find((step) => step >= least) ?? Math.ceil(least / DAY) * DAY;
  const zone = new Date(last).getTimezoneOffset() * MINUTE;
  const ticks = [];
  for (let time = Math.ceil((first - zone) / step) * step + zone; time <= last; time += step) {
    const text = (time - zone) % DAY === 0 ? format.day : step < MINUTE ? format.second : format.minute;
    const share = (time - first) / (last - first);
    // One that near an edge would be cut off.
    if (Math.min(share, 1 - share) * width > 24) ticks.push({ share, label: text(time) });
  }
  return ticks;
}

/**
 * Round values that enclose the lines, and the significant digits that tell them apart.
 * @param {Drawing} drawing
 */
function valueTicks({ lines, emptyTop, leastStep = 0 }) {
  const values = lines.flatMap((line) => line.points.flatMap(([, value]) => (value === null ? [] : [value])));
  let [low, high] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 0];
  if (emptyTop) [low, high] = [0, high || emptyTop];
  const size = Math.max(Math.abs(low), Math.abs(high));
  if (high - low <= size * 1e-12) [low, high] = size ? [low - size / 10, high + size / 10] : [0, 1];
  const rough = Math.max(high / 5 - low / 5, leastStep);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * ([1, 2, 5].find((factor) => unit * factor >= rough) ?? 10);
  const lowest = Math.floor(low / step);
  const ticks = Array.from({ length: Math.ceil(high / step) - lowest + 1 }, (_, index) => (lowest + index) * step);
  const digits = Math.min(15, Math.max(3, Math.ceil(Math.log10(size / step)) + 1));
  // At the ends of a float's range there are no round values.
  return ticks.length > 1 && ticks.every(Number.isFinite) ? { ticks, digits } : { ticks: [-size, size], digits: 3 };
}

/**
 * The stretches of a line between its gaps: a missing value, or a pause far longer than its usual step.
 * @param {Point[]} points
 */
function stretches(points) {
  const steps = points
    .slice(1)
    .map(([time], index) => time - points[index][0])
    .sort((a, b) => a - b);
  const longest = Math.max(30 * SECOND, 4 * (steps[Math.floor((steps.length - 1) * 0.75)] ?? 0));
  /** @type {[number, number][][]} */
  const found = [[]];
  points.forEach(([time, value], index) => {
    if (value === null || time - points[index - 1]?.[0] > longest) found.push([]);
    if (value !== null) found[found.length - 1].push([time, value]);
  });
  return found.filter((stretch) => stretch.length);
}

export class Chart {
  #picture = svg("svg", { role: "img" });
  #legend = html("ul", { class: "legend" });
  #cursor = svg("g", { class: "cursor" });
  /** @type {Drawing | undefined} */
  #drawing;
  /** @type {number | undefined} The pointer's distance from the left edge. */
  #pointerX;
  #follow = () => {};

  /**
   * @param {HTMLElement} parent
   * @param {string} description For a screen reader.
   */
  constructor(parent, description) {
    const frame = html("div", { class: "frame" }, this.#picture);
    this.#picture.setAttribute("aria-label", description);
    parent.append(frame, this.#legend);
    new ResizeObserver(() => this.#drawing && this.draw(this.#drawing)).observe(frame);
    for (const type of /** @type {const} */ (["pointerdown", "pointermove", "pointerleave"])) {
      frame.addEventListener(type, (event) => {
        this.#pointerX = type === "pointerleave" ? undefined : event.clientX - frame.getBoundingClientRect().left;
        this.#follow();
      });
    }
    this.#legend.addEventListener("pointerover", ({ target }) => this.#emphasise(target));
    this.#legend.addEventListener("pointerleave", () => this.#emphasise(null));
  }

  /** @param {Drawing} drawing */
  draw(drawing) {
    this.#drawing = drawing;
    const {
      lines,
      range: [first, last],
      text,
    } = drawing;
    const { width, height } = this.#picture.getBoundingClientRect();
    if (!width) return;

    const { ticks, digits } = valueTicks(drawing);
    const labels = ticks.map((tick) => text(tick, digits));
    const [left, top, bottom] = [12 + 6.6 * Math.max(...labels.map((label) => label.length)), 8, height - 22];
    const span = width - left - 3;
    const [low, high] = [ticks[0], ticks[ticks.length - 1]];
    const x = (/** @type {number} */ time) => left + (span * (time - first)) / (last - first);
    const y = (/** @type {number} */ value) =>
      bottom - (bottom - top) * ((value / 2 - low / 2) / (high / 2 - low / 2) || 0);

    const grid = ticks.flatMap((tick, index) => [
      svg("line", { class: "grid", x1: left, x2: width, y1: y(tick), y2: y(tick) }),
      svg("text", { x: left - 7, y: y(tick) + 4, "text-anchor": "end" }, labels[index]),
    ]);
    const times = timeTicks(drawing.range, span).map(({ share, label }) =>
      svg("text", { x: left + share * span, y: height - 4, "text-anchor": "middle" }, label),
    );
    const drawn = lines.map((line) => stretches(line.points));
    const paths = lines.map((line, index) =>
      svg(
        "g",
        { class: `line ${line.style}` },
        ...drawn[index].flatMap((stretch) => {
          const corners = stretch.map(([time, value]) => [x(time), y(value)].map((pixel) => pixel.toFixed(1)));
          if (corners.length === 1) return [svg("circle", { cx: corners[0][0], cy: corners[0][1], r: 2.5 })];
          const d = `M${corners.join("L")}`;
          return [
            line.filled && svg("path", { class: "area", d: `${d}V${bottom}H${corners[0][0]}Z` }),
            svg("path", { d }),
          ];
        }),
      ),
    );
    this.#picture.replaceChildren(...grid, ...times, ...paths, this.#cursor);

    this.#follow = () => {
      const pointer = this.#pointerX === undefined ? undefined : Math.min(Math.max(this.#pointerX, left), left + span);
      const time = pointer === undefined ? undefined : first + ((pointer - left) / span) * (last - first);
      const reach = (REACH_PIXELS / span) * (last - first);
      const points = lines.map((line, index) =>
        time === undefined ? line.points.at(-1) : nearest(drawn[index], time, reach),
      );
      show(
        this.#legend,
        ...lines.map((line, index) => {
          const value = points[index]?.[1] ?? null;
          const reading = value === null ? (line.missing ?? "–") : (drawing.legendText ?? text)(value);
          return html(
            "li",
            { class: line.style },
            html("i"),
            html("span", { title: line.name }, line.name),
            html("b", {}, reading),
          );
        }),
      );
      this.#cursor.replaceChildren();
      if (pointer === undefined || time === undefined) return;
      const [offset, anchor] = pointer > width / 2 ? [-6, "end"] : [6, "start"];
      const label = (last - first > DAY / 2 ? format.moment : format.second)(time);
      this.#cursor.append(
        svg("line", { x1: pointer, x2: pointer, y1: top, y2: bottom }),
        ...points.flatMap((point, index) =>
          typeof point?.[1] === "number"
            ? [svg("circle", { class: lines[index].style, cx: x(point[0]), cy: y(point[1]), r: 3.5 })]
            : [],
        ),
        svg("text", { x: pointer + offset, y: top + 12, "text-anchor": anchor }, label),
      );
    };
    this.#follow();
  }

  /** @param {EventTarget | null} target Part of the legend's entry whose line is to stand out. */
  #emphasise(target) {
    const chosen = [...this.#legend.children].findIndex((entry) => target instanceof Node && entry.contains(target));
    this.#picture.querySelectorAll(".line").forEach((line, index) => {
      line.classList.toggle("faded", chosen >= 0 && index !== chosen);
    });
  }
}

/**
 * The point nearest to `time`, unless that lies further than `reach` outside every stretch.
 * @type {(stretches: Point[][], time: number, reach: number) => Point | undefined}
 */
function nearest(stretches, time, reach) {
  const near = stretches.filter(
    (points) => points[0][0] - reach <= time && time <= points[points.length - 1][0] + reach,
  );
  return near.flat().sort(([a], [b]) => Math.abs(a - time) - Math.abs(b - time))[0];
}
