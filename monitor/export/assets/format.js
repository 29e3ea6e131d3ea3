// Numbers and times as people read them. Times are in the browser's zone.

let timed = true; // false in the report of a file with no times, where a time is a row number

const NONE = "–";
const UNITS = [
  ["year", 31557600],
  ["week", 604800],
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
];

const orNone = (format) => (value) => (value == null ? NONE : format(value));
const count = orNone((value) => value.toLocaleString("en"));
const percent = orNone((value) => `${(value * 100).toFixed(1)}%`);
const exactPercent = orNone((value) => `${+(value * 100).toFixed(4)}%`);
const number = orNone((value) => {
  const size = Math.abs(value);
  const notation =
    size >= 1e12 || (size > 0 && size < 1e-4) ? "scientific" : size >= 1e5 ? "compact" : "standard";
  return value.toLocaleString("en", {
    notation,
    maximumSignificantDigits: size >= 1000 && size < 1e5 ? 5 : 3,
  });
});
const bytes = (value) => (value >= 1e9 ? `${number(value / 1e9)} GB` : `${number(value / 1e6)} MB`);
const plural = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;
const sum = (values) => values.reduce((total, value) => total + value, 0);

function duration(seconds) {
  if (!timed) return plural(Math.round(seconds), "row");
  const [unit, size] = UNITS.find(([, size]) => seconds >= 2 * size) ?? UNITS.at(-1);
  return plural(Math.max(Math.round(seconds / size), 0), unit);
}

const ago = (seconds) => (seconds < 2 ? "just now" : `${duration(seconds)} ago`);

function shortDuration(seconds) {
  const [unit, size] = [
    ["d", 86400],
    ["h", 3600],
    ["m", 60],
  ].find(([, size]) => seconds >= size) ?? ["s", 1];
  return `${seconds / size}${unit}`;
}

const dated = (options) =>
  orNone((time) =>
    timed ? new Date(time * 1000).toLocaleString("en-GB", options) : `row ${count(Math.round(time))}`,
  );
const day = dated({ dateStyle: "medium" });
const moment = dated({ dateStyle: "medium", timeStyle: "short" });
const instant = dated({ dateStyle: "medium", timeStyle: "medium" });
const clock = dated({ timeStyle: "medium" });
