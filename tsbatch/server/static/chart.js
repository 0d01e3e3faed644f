// One series: its history with the anomalies marked, and its forecast with the intervals.

const SVG = "http://www.w3.org/2000/svg";
const MARGIN = { left: 46, right: 6, top: 10, bottom: 24 };
const HORIZONS_OF_HISTORY = 5;
const DAY = 86_400_000;

const exact = new Intl.NumberFormat("en", { maximumSignificantDigits: 5 });
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 5 });

export const count = (n, one, many) => `${n.toLocaleString("en")} ${n === 1 ? one : many}`;

export function element(tag, className = "", textContent = "") {
  return Object.assign(document.createElement(tag), { className, textContent });
}

export class Chart {
  constructor(parent, score, forecast) {
    const point = (time, value, more) => ({ time, x: place(time), value, ...more });
    this.history = score.timestamps
      .map((time, at) => point(time, score.values[at], { alarm: score.anomaly[at] }))
      .sort((a, b) => a.x - b.x);
    this.future = forecast.timestamps.map((time, at) => {
      const bounds = (level) => [forecast.lo[level][at], forecast.hi[level][at]];
      return point(time, forecast.forecast[at], { inner: bounds(80), outer: bounds(95) });
    });

    const { anomalies } = score.summary;
    const name = Object.assign(element("h3", "", score.id), { title: score.id });
    const verdict = anomalies ? count(anomalies, "anomaly", "anomalies") : "no anomalies";
    const [card, title] = [element("article", "card chart"), element("div", "title")];
    this.readout = element("output");
    this.svg = document.createElementNS(SVG, "svg");
    Object.assign(this.svg, { role: "img", ariaLabel: `${score.id}: ${verdict}` });
    title.append(name, element("span", anomalies ? "flagged" : "", verdict), this.readout);
    card.append(title, this.svg);
    parent.append(card);
  }

  draw(whole) {
    this.svg.replaceChildren();
    const past = whole ? this.history : this.#recent();
    const future = this.future.filter(({ value }) => value !== null);
    const points = [...past, ...future].filter(({ value }) => value !== null);
    if (!points.length) return;
    const { width, height } = this.svg.getBoundingClientRect();
    const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
    const banded = future.filter(({ outer }) => outer[0] !== null);
    const xs = [past[0].x, (future.at(-1) ?? past.at(-1)).x];
    const ys = extent([...points.map(({ value }) => value), ...banded.flatMap(({ outer }) => outer)]);
    const [x, y] = [scale(xs, [MARGIN.left, right]), scale(ys, [bottom, MARGIN.top])];
    const upright = (at) => `M${at},${MARGIN.top}V${bottom}`;

    for (const tick of roundNumbers(ys, 4)) {
      this.#add("path", { class: "grid", d: `M${MARGIN.left},${y(tick)}H${right}` });
      this.#add("text", { x: MARGIN.left - 8, y: y(tick) + 4, "text-anchor": "end" }, brief.format(tick));
    }
    const dated = typeof past[0].time === "string";
    const wanted = Math.max(width / 110, 2);
    const ticks = dated ? roundDates(xs, wanted) : roundNumbers(xs, wanted).map((n) => [n, n]);
    for (const [tick, text] of ticks.filter(([tick]) => x(tick) < right - 16)) {
      this.#add("text", { x: x(tick), y: height - 5, "text-anchor": "middle" }, text);
    }
    for (const band of banded.length ? ["outer", "inner"] : []) {
      const edge = (side) => banded.map((point) => `${x(point.x)},${y(point[band][side])}`);
      this.#add("path", { class: "band", d: `M${[...edge(0), ...edge(1).reverse()].join("L")}Z` });
    }
    this.#add("path", { class: "now", d: upright(x(past.at(-1).x)) });
    this.#add("path", { class: "value", d: line(past, x, y) });
    this.#add("path", { class: "median", d: line(future, x, y) });
    for (const point of past.filter(({ alarm }) => alarm)) {
      this.#add("circle", { class: "alarm", cx: x(point.x), cy: y(point.value), r: 3.5 });
    }

    const cursor = this.#add("path", { class: "cursor" });
    this.svg.onpointermove = ({ clientX }) => {
      const distance = (point) => Math.abs(x(point.x) - clientX + left);
      const { left } = this.svg.getBoundingClientRect();
      const nearest = points.reduce((a, b) => (distance(b) < distance(a) ? b : a));
      cursor.setAttribute("d", upright(x(nearest.x)));
      this.readout.textContent = describe(nearest);
    };
    this.svg.onpointerleave = () => {
      cursor.removeAttribute("d");
      this.readout.textContent = "";
    };
  }

  // Little enough for the forecast to show, but every anomaly.
  #recent() {
    const start = this.history.length - Math.max(HORIZONS_OF_HISTORY * this.future.length, 60);
    const alarm = this.history.findIndex(({ alarm }) => alarm);
    return this.history.slice(Math.max(alarm < 0 ? start : Math.min(start, alarm - 48), 0));
  }

  #add(tag, attributes, text = "") {
    const node = this.svg.appendChild(document.createElementNS(SVG, tag));
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.textContent = text;
    return node;
  }
}

// Times are drawn as the series' own clock shows them, whatever the viewer's zone.
function place(time) {
  if (typeof time === "number") return time;
  const local = time.replace(" ", "T").replace(/(T.*?)(Z|[+-]\d\d:\d\d)?$/, "$1Z");
  return Date.parse(local);
}

function describe({ time, value, inner }) {
  const range = inner?.[0] == null ? "" : ` (80%: ${inner.map(exact.format).join(" to ")})`;
  return `${String(time).replace("T", " ")} · ${exact.format(value)}${range}`;
}

function extent(values) {
  const [low, high] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b)));
  const room = (high - low) * 0.04 || Math.abs(low) * 0.1 || 1;
  return [low - room, high + room];
}

const scale = ([low, high], [from, to]) => (value) =>
  Math.round(10 * (from + ((value - low) / (high - low || 1)) * (to - from))) / 10;

// A missing value lifts the pen, and one between two gaps shows as a dot.
function line(points, x, y) {
  const steps = points.map(({ x: at, value }, index) => {
    if (value === null) return "";
    const place = `${x(at)},${y(value)}`;
    return points[index - 1]?.value == null ? `M${place}h0` : `L${place}`;
  });
  return steps.join("");
}

function roundNumbers([low, high], wanted) {
  const rough = (high - low) / wanted;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= 0.8 * rough);
  const [first, last] = [Math.ceil(low / step), Math.floor(high / step)];
  return Array.from({ length: Math.min(last - first + 1, 20) || 0 }, (_, at) => (first + at) * step || 0);
}

function roundDates([low, high], wanted) {
  const rough = (high - low) / wanted;
  const label = (parts) => (time) =>
    [time, new Date(time).toLocaleString("en-GB", { timeZone: "UTC", ...parts })];
  const multiples = (step, [from, to]) =>
    Array.from({ length: Math.floor(to / step) - Math.ceil(from / step) + 1 },
      (_, at) => (Math.ceil(from / step) + at) * step);
  const months = [low, high].map((time) => time / (30.436875 * DAY));
  const firstDay = (month) => Date.UTC(1970, month);
  if (rough > 200 * DAY) {
    const years = roundNumbers(months.map((month) => 1970 + month / 12), wanted).filter(Number.isInteger);
    return years.map((year) => [firstDay(12 * (year - 1970)), year]);
  }
  if (rough > 16 * DAY) {
    const step = [1, 2, 3, 6, 12].find((length) => length * 34 * DAY >= rough);
    return multiples(step, months).map(firstDay).map(label({ month: "short", year: "numeric" }));
  }
  const minutes = [1, 5, 15, 30, 60, 180, 360, 720, 1440, 2880, 4320, 7200, 10080, 20160];
  const step = 60_000 * (minutes.find((length) => length * 75_000 >= rough) ?? minutes.at(-1));
  const parts = step < DAY ? { hour: "2-digit", minute: "2-digit" } : { month: "short", day: "numeric" };
  return multiples(step, [low, high]).map(label(parts));
}
