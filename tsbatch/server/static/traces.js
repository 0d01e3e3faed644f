// One series as plotly's traces. `x` has the time of each step, as it is drawn and read out.

import { exact } from "./format.js";
import { colour } from "./plot.js";

const TEXT_ONLY = "%{text}<extra></extra>";

const trace = (name, settings) => ({ name, type: "scatter", mode: "lines", ...settings });

function markers(name, x, values, steps, settings) {
  const pick = (items) => steps.map((step) => items[step]);
  return trace(name, { x: pick(x), y: pick(values), mode: "markers", ...settings });
}

export function tracesOf(series, x, estimate) {
  const lines = [...forecast(series, x, estimate), ...history(series, x), expected(series, x)];
  // Of points that are equally near the pointer, plotly reads the last. So the alarms come last.
  return [...lines, alarms(series, x, estimate)];
}

function history({ values }, x) {
  const isKnown = (step) => (values[step] ?? null) !== null;
  const lone = [...values.keys()].filter((step) => isKnown(step) && !isKnown(step - 1) && !isKnown(step + 1));
  const color = colour("line");
  return [
    trace("value", {
      x,
      y: values,
      text: values.map((value, step) => `${x[step]}<br>${exact(value)}`),
      line: { color, width: 1.2 },
      hovertemplate: TEXT_ONLY,
    }),
    // A line cannot show a value between two gaps.
    markers("lone", x, values, lone, { marker: { color, size: 3 }, hoverinfo: "skip" }),
  ];
}

function forecast({ values, forecast: median, intervals }, x, estimate) {
  const [ahead, color] = [x.slice(values.length), colour("accent")];
  const isLone = median.length === 1;
  const text = median.map((value, at) => [
    ahead[at],
    `forecast ${estimate(value)}`,
    ...intervals.map(({ level, lower, upper }) => `${level}%: ${estimate(lower[at])} to ${estimate(upper[at])}`),
  ].join("<br>"));
  // The interval of a single step has no area, so it is drawn as a thick line.
  const band = ({ lower, upper }) => trace("interval", {
    x: [...ahead, ...ahead.toReversed()],
    y: [...lower, ...upper.toReversed()],
    fill: "toself",
    fillcolor: color,
    opacity: 0.18,
    line: { color, width: isLone ? 14 : 0 },
    hoverinfo: "skip",
  });
  const mode = isLone ? "markers" : "lines";
  return [
    ...intervals.map(band),
    trace("forecast", { x: ahead, y: median, mode, line: { color, width: 2 }, text, hovertemplate: TEXT_ONLY }),
  ];
}

function expected({ incidents }, x) {
  return trace("expected", {
    x: incidents.flatMap(({ start, end }) => [...x.slice(start, end + 1), null]),
    y: incidents.flatMap(({ expected }) => [...expected, null]),
    line: { color: colour("caution"), width: 1.4, dash: "dot" },
    hoverinfo: "skip",
  });
}

function alarms({ values, incidents }, x, estimate) {
  const steps = incidents.flatMap(({ alarms }) => alarms);
  const text = incidents.flatMap(({ alarms, start, reason, expected }) => alarms.map((step) => [
    x[step],
    `${exact(values[step])} (${reason})`,
    `expected ${estimate(expected[step - start])}`,
  ].join("<br>")));
  // plotly lets a line's points win over any marker larger than 6, so the outline adds the size.
  const marker = { color: colour("alarm"), size: 6, line: { color: colour("alarm"), width: 3 } };
  return markers("alarm", x, values, steps, { marker, text, hovertemplate: TEXT_ONLY });
}
