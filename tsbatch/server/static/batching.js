// The same series under static and continuous batching. Every figure comes from the bars drawn.

import { $ } from "./dom.js";
import { axis, colour, plot } from "./plot.js";

const COLOURS = ["#0f766e", "#0369a1", "#4f46e5", "#b45309", "#be185d", "#4d7c0f", "#7e22ce"];

const titled = (text, settings) => axis({ title: { text }, fixedrange: true, ...settings });
const letter = ({ series }) => String.fromCharCode(65 + series);
const slotCount = (bars) => new Set(bars.map(({ slot }) => slot)).size;
const lastTick = (bars) => Math.max(...bars.map(({ start, steps }) => start + steps));

export function showBatching(modes) {
  const [slow, fast] = [modes.static, modes.continuous].map(lastTick);
  $("batching").hidden = false;
  $("verdict").textContent =
    `In this example, ${modes.static.length} series on ${slotCount(modes.static)} slots take ${slow} ticks ` +
    `when each batch waits for its longest, and ${fast} when a free slot goes at once to the next in line.`;
  for (const [mode, bars] of Object.entries(modes)) draw($(mode), bars, slow);
}

function draw(figure, bars, ticks) {
  const slots = slotCount(bars);
  const used = bars.reduce((sum, { steps }) => sum + steps, 0) / (slots * lastTick(bars));
  figure.firstChild.textContent = `${figure.id}: ${lastTick(bars)} ticks, slots ${Math.round(100 * used)}% full`;
  plot(figure.lastChild, [running(bars), waiting(bars)], {
    xaxis: titled("time, in ticks", { range: [0, ticks], anchor: "y2" }),
    yaxis: titled("slot", { range: [slots + 0.5, 0.5], domain: [0.4, 1], dtick: 1, showgrid: false }),
    yaxis2: titled("waiting", { range: [0, bars.length], domain: [0, 0.32], nticks: 3 }),
    bargap: 0.15,
    dragmode: false,
  });
}

function running(bars) {
  return {
    name: "running",
    type: "bar",
    orientation: "h",
    base: bars.map(({ start }) => start),
    x: bars.map(({ steps }) => steps),
    y: bars.map(({ slot }) => slot + 1),
    text: bars.map(letter),
    textposition: "inside",
    insidetextanchor: "middle",
    textangle: 0,
    constraintext: "none",
    textfont: { color: "white" },
    marker: {
      color: bars.map(({ series }) => COLOURS[series % COLOURS.length]),
      line: { color: colour("card"), width: 1 },
    },
    hovertext: bars.map((bar) => `Series ${letter(bar)} waits ${bar.start} ticks, and runs for ${bar.steps}`),
    hoverinfo: "text",
  };
}

function waiting(bars) {
  const ticks = [...new Set(bars.map(({ start }) => start)), lastTick(bars)].sort((a, b) => a - b);
  return {
    name: "waiting",
    x: ticks,
    y: ticks.map((tick) => bars.filter(({ start }) => start > tick).length),
    yaxis: "y2",
    mode: "lines",
    fill: "tozeroy",
    line: { shape: "hv", color: colour("faint"), width: 1.2 },
    hovertemplate: "%{y} waiting from tick %{x}<extra></extra>",
  };
}
