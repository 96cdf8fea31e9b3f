// Numbers, times and selectors as text. No line breaks between a number and its unit.

/** @typedef {(value: number, digits?: number) => string} Format Takes a number of significant digits. */

/** @type {Format} */
const rounded = (value, digits = 3) => String(Number(value.toPrecision(digits)));

/** @type {Format} */
export function number(value, digits = 3) {
  const size = Math.abs(Number(value.toPrecision(digits)));
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return Number(value.toPrecision(digits)).toExponential();
  const power = size < 1000 || digits > 5 ? 0 : Math.floor(Math.log10(size) / 3);
  return rounded(value / 1000 ** power, digits) + ["", "k", "M", "G", "T"][power];
}

/** @param {number} value */
export const precise = (value) =>
  (value && Math.abs(value) < 1e-4) || Math.abs(value) >= 1e15
    ? number(value, 6)
    : value.toLocaleString("en-US", {
        maximumSignificantDigits: Math.max(6, Math.trunc(Math.abs(value)).toString().length),
      });

/** @param {number} share One that is not 0 is never shown as 0. */
export const percent = (share) => (share > 0 && share < 0.01 ? "<1%" : `${Math.round(100 * share)}%`);

/** @param {number} value */
export const whole = (value) => value.toLocaleString("en-US");

/** @type {(count: number, one: string, many?: string) => string} */
export const counted = (count, one, many = `${one}s`) => `${whole(count)} ${count === 1 ? one : many}`;

/** @param {number} value */
export function bytes(value) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let power = 0;
  while (value / 1024 ** power >= 999.5) power += 1;
  return `${rounded(value / 1024 ** power)}\u00a0${units[power]}`;
}

/** @param {number} seconds */
export function latency(seconds) {
  if (seconds < 0.000995) return `${rounded(seconds * 1e6, 2)}\u00a0µs`;
  return seconds < 0.995 ? `${rounded(seconds * 1e3, 2)}\u00a0ms` : `${rounded(seconds, 2)}\u00a0s`;
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 120) return `${seconds}\u00a0s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)}\u00a0min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)}\u00a0h` : `${Math.round(seconds / 86_400)}\u00a0days`;
}

/** @type {(options: Intl.DateTimeFormatOptions) => (timeMs: number) => string} */
function timeFormat(options) {
  const formatter = new Intl.DateTimeFormat("en-GB", options);
  return (timeMs) => (Number.isNaN(new Date(timeMs).getTime()) ? `${timeMs}\u00a0ms` : formatter.format(timeMs));
}

export const day = timeFormat({ day: "numeric", month: "short" });
export const minute = timeFormat({ timeStyle: "short" });
export const second = timeFormat({ timeStyle: "medium" });
export const moment = timeFormat({ dateStyle: "medium", timeStyle: "medium" });

/** @type {(name: string, value: string, operator?: string) => string} A JSON string is also a PromQL string. */
export const matcher = (name, value, operator = "=") =>
  (/^[a-zA-Z_]\w*$/.test(name) ? name : JSON.stringify(name)) + operator + JSON.stringify(value);

/** @param {[name: string, value: string][]} labels */
export function selector(labels) {
  const metric = labels.find(([name, value]) => name === "__name__" && /^[a-zA-Z_:][\w:]*$/.test(value));
  const rest = labels.filter((label) => label !== metric).map(([name, value]) => matcher(name, value));
  return (metric?.[1] ?? "") + (rest.length ? `{${rest.join(", ")}}` : "");
}
