// One series' chart. It zooms in time, and its scale of values follows what is in view.

import { dateText, dateTexts, estimateFormat, extent } from "./format.js";
import { axis, colour, plot, removePlot } from "./plot.js";
import { tracesOf } from "./traces.js";

const HORIZONS_OF_HISTORY = 4;
const LEAST_CONTEXT = 24; // steps
// Dragging must scroll the page on a touch screen, so there a slider zooms instead.
const IS_TOUCH = matchMedia("(pointer: coarse)").matches;

export class Chart {
  #node;
  #series;
  #dated;
  #traces;

  constructor(node, series, dated) {
    [this.#node, this.#series, this.#dated] = [node, series, dated];
    this.times = dated ? dateTexts(series.times) : series.times;
    this.estimate = estimateFormat(series.values);
    this.#traces = tracesOf(series, this.times, this.estimate);
    const range = this.#forecastRange();
    const rangeslider = { visible: IS_TOUCH, thickness: 0.14, yaxis: { rangemode: "auto" } };
    const look = { tickangle: 0, exponentformat: "none", showgrid: false, showline: true };
    plot(node, this.#traces, {
      xaxis: axis({ type: dated ? "date" : "linear", range, rangeslider, ...look }),
      yaxis: axis({ range: this.#valueRange(range), fixedrange: true }),
      dragmode: IS_TOUCH ? false : "zoom",
      hoverdistance: 60,
    });
    node.on("plotly_relayout", (change) => {
      if (!Object.keys(change).some((name) => name.startsWith("xaxis"))) return;
      Plotly.relayout(node, { "yaxis.range": this.#valueRange(node.layout.xaxis.range) });
    });
  }

  showForecast() {
    this.#show(this.#forecastRange());
  }

  showAll() {
    this.#show(this.#timeRange(0, Infinity));
  }

  showIncident({ start, end }) {
    const context = Math.max(end - start, 2 * LEAST_CONTEXT);
    const shade = { type: "rect", yref: "paper", y0: 0, y1: 1, layer: "below", line: { width: 0 } };
    const place = { x0: this.times[start], x1: this.times[end], fillcolor: colour("alarm"), opacity: 0.09 };
    this.#show(this.#timeRange(start - context, end + context), [{ ...shade, ...place }]);
    this.#node.scrollIntoView({ block: "nearest" });
  }

  remove() {
    removePlot(this.#node);
  }

  #show(range, shapes = []) {
    Plotly.relayout(this.#node, { "xaxis.range": range, shapes });
  }

  #forecastRange() {
    const { values, forecast } = this.#series;
    if (!forecast.length) return this.#timeRange(0, Infinity);
    const context = Math.max(HORIZONS_OF_HISTORY * forecast.length, LEAST_CONTEXT);
    return this.#timeRange(values.length - context, Infinity);
  }

  // From one step to another, with room for a marker at each end.
  #timeRange(first, last) {
    const { times } = this.#series;
    const [from, to] = [times[Math.max(first, 0)], times[Math.min(last, times.length - 1)]];
    const room = (to - from) * 0.025;
    return [from - room, to + room].map((time) => (this.#dated ? dateText(time) : time));
  }

  // Dates are compared as text, which ISO 8601 keeps in order.
  #valueRange([from, to]) {
    const visible = this.#traces.flatMap(({ x, y }) => y.filter((_, at) => from <= x[at] && x[at] <= to));
    const [low, high] = extent(visible);
    if (low > high) return this.#node.layout?.yaxis.range ?? [0, 1];
    const room = (high - low) * 0.06 || Math.abs(low) * 0.1 || 1;
    return [low - room, high + room];
  }
}
