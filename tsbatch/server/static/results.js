// A table's results: how it was read, and its series, a few at a time.

import { $, fillList } from "./dom.js";
import { count } from "./format.js";
import { addSeriesCard } from "./series_card.js";
import { reworded } from "./wording.js";

const CHARTS_AT_ONCE = 4;
const DATE_ORDERS = { dmy: "In a date, 01/02 is 1 February.", mdy: "In a date, 01/02 is January 2." };
const TIME_KINDS = { epoch: "Unix times are shown in UTC.", duration: "Times are shown in seconds." };

let results = { series: [] };
let matches = [];
const charts = [];

export function showResults(name, reply) {
  const worst = ({ incidents }) => incidents.reduce((most, { peak }) => Math.max(most, peak), 0);
  const total = (amount) => reply.series.reduce((sum, series) => sum + amount(series), 0);
  results = { ...reply, series: reply.series.toSorted((a, b) => worst(b) - worst(a)) };
  const [incidents, unscored] = [total((one) => one.incidents.length), total((one) => !one.is_scored)];
  $("source").textContent = name;
  $("totals").textContent = [
    count(total(({ points }) => points), "value"),
    (incidents || unscored < reply.series.length) && count(incidents, "incident"),
    unscored && `${count(unscored, "series", "series")} too short to find incidents`,
  ].filter(Boolean).join(" · ");
  $("results").classList.toggle("scores-only", !reply.series[0].forecast.length);
  fillList($("reading"), [...reply.notes.map(reworded), ...notesOnTimes(reply)]);
  fillList($("warnings"), reply.warnings.map(reworded));
  $("results").hidden = false;
  showMatches();
}

export function hideResults() {
  $("results").hidden = true;
}

function notesOnTimes({ dialect, time_kind: kind, zone }) {
  const clock = zone && `Times are shown on the table's own clock${zone === "varying" ? "" : ` (${zone})`}.`;
  return [DATE_ORDERS[dialect.date_order], TIME_KINDS[kind], clock].filter(Boolean);
}

function showMatches() {
  const wanted = $("search").value.trim().toLowerCase();
  const isExact = ({ id }) => id.toLowerCase() === wanted;
  matches = results.series.filter(({ id }) => id.toLowerCase().includes(wanted));
  matches.sort((a, b) => isExact(b) - isExact(a));
  const all = count(results.series.length, "series", "series");
  $("matches").textContent = wanted ? `${matches.length.toLocaleString("en")} of ${all}` : all;
  for (const chart of charts.splice(0)) chart.remove();
  $("charts").replaceChildren();
  showMore();
}

function showMore() {
  for (const series of matches.slice(charts.length, charts.length + CHARTS_AT_ONCE)) {
    charts.push(addSeriesCard($("charts"), series, results.dated));
  }
  $("more").hidden = charts.length === matches.length;
}

$("search").oninput = showMatches;
$("more").onclick = showMore;
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", showMatches);
