// One series' card: its chart, and the list of its incidents.

import { Chart } from "./chart.js";
import { $, element } from "./dom.js";
import { count, exact } from "./format.js";

const REASONS = {
  spike: "far from what was expected",
  shift: "the level moved",
  pattern: "the usual pattern broke",
  high: "far above the usual range",
  low: "far below the usual range",
  stuck: "one value kept repeating",
  missing: "values stopped coming",
};

// The card must be in the page before its chart is drawn, so that plotly can measure it.
export function addSeriesCard(parent, series, dated) {
  const card = parent.appendChild($("series-card").content.firstElementChild.cloneNode(true));
  const part = (selector) => card.querySelector(selector);
  const { id, incidents, is_scored: isScored } = series;
  const calm = isScored ? "no incidents" : "too short to find incidents";
  const verdict = incidents.length ? count(incidents.length, "incident") : calm;
  part("h3").textContent = id;
  part(".verdict").textContent = verdict;
  part(".chart").ariaLabel = `${id}: ${verdict}`;
  card.classList.toggle("flagged", incidents.length > 0);

  const chart = new Chart(part(".chart"), series, dated);
  part(".show-forecast").onclick = () => chart.showForecast();
  part(".show-all").onclick = () => chart.showAll();
  for (const incident of incidents) part("tbody").append(incidentRow(incident, series, chart));
  return chart;
}

function incidentRow(incident, { values }, chart) {
  const { start, reason, expected, peak, is_open: isOpen } = incident;
  const cells = [
    [element("button", {}, String(chart.times[start]))],
    [reason, isOpen ? ", ongoing" : "", element("span", { className: "meaning" }, ` · ${REASONS[reason]}`)],
    [exact(values[start])],
    [chart.estimate(expected[0])],
    [peak.toFixed(1)],
  ];
  const onclick = () => chart.showIncident(incident);
  return element("tr", { onclick }, ...cells.map((content) => element("td", {}, ...content)));
}
