// The page's controls. Whatever comes from a file or the service is shown through textContent.

import { Chart, count, element } from "./chart.js";
import { SlotPicture } from "./slots.js";

const CHARTS_AT_ONCE = 12;
const POLL_MILLISECONDS = 250;
const $ = (id) => document.getElementById(id);

const picture = new SlotPicture($("slots"));
let key = "";
let table = null; // the latest file: its name and content
let shown = null; // what the charts came from, so that a download matches them
let charts = [];
let waiting = []; // series that have no chart yet
let latestRun = 0;

async function call(path, options = {}) {
  const headers = { ...options.headers, ...(key && { authorization: `Bearer ${key}` }) };
  headers["tsbatch-page"] = "1"; // shows that this is the service's own page, behind any proxy
  const reply = await fetch(path, { ...options, headers });
  if (reply.status === 401) $("key-form").hidden = false;
  if (!reply.ok) throw new Error((await reply.json().catch(() => ({}))).error ?? reply.statusText);
  return reply;
}

function post(task, { content, options, horizon }, accept) {
  const query = new URLSearchParams(options);
  if (task === "forecast") query.set("horizon", horizon);
  else for (const name of ["cutoff", "mean"]) query.delete(name);
  const headers = { "content-type": "text/csv", accept };
  return call(`v1/${task}?${query}`, { method: "POST", headers, body: content });
}

function reporting(action) {
  return async (event) => {
    event?.preventDefault();
    $("error").hidden = true;
    try {
      await action(event);
    } catch (error) {
      Object.assign($("error"), { hidden: false, textContent: error.message });
    }
  };
}

async function analyse() {
  if (!table) return;
  const run = ++latestRun;
  const options = new URLSearchParams($("options").value);
  options.set("model", $("model").value);
  options.delete("level"); // the charts draw the default ones
  const request = { ...table, options, horizon: $("horizon").value };
  document.body.ariaBusy = "true";
  try {
    const ask = async (task) => (await post(task, request, "application/json")).json();
    const [scores, forecasts] = await Promise.all([ask("score"), ask("forecast")]);
    if (run === latestRun) show(request, scores, forecasts);
  } catch (error) {
    if (run !== latestRun) return;
    $("results").hidden = true;
    throw error;
  } finally {
    if (run === latestRun) document.body.ariaBusy = "false";
  }
}

function show(request, scores, forecasts) {
  shown = request;
  const total = (name) => scores.series.reduce((sum, one) => sum + one.summary[name], 0);
  const alarming = ({ summary }) => (summary.anomalies ? summary.max_score : 0);
  waiting = scores.series.map((score, at) => [score, forecasts.series[at]]);
  waiting.sort(([a], [b]) => alarming(b) - alarming(a));
  $("source").textContent = request.name;
  $("totals").textContent = [
    count(waiting.length, "series", "series"),
    count(total("points"), "point", "points"),
    count(total("anomalies"), "anomaly", "anomalies"),
  ].join(" · ");
  const warnings = new Set([...(scores.warnings ?? []), ...(forecasts.warnings ?? [])]);
  $("warnings").replaceChildren(...[...warnings].map((text) => element("li", "", text)));
  $("results").hidden = false;
  $("charts").replaceChildren();
  charts = [];
  showMore();
}

function showMore() {
  charts.push(...waiting.splice(0, CHARTS_AT_ONCE).map((pair) => new Chart($("charts"), ...pair)));
  $("more").hidden = !waiting.length;
  redraw();
}

function redraw() {
  for (const chart of charts) chart.draw($("whole").checked);
}

async function open(name, blob) {
  for (const button of samples) button.ariaPressed = button.dataset.sample === name;
  table = { name, content: await blob.arrayBuffer() };
  await analyse();
}

async function openSample({ dataset }) {
  $("horizon").value = dataset.horizon;
  $("options").value = "";
  await open(dataset.sample, await call(`static/samples/${dataset.sample}`));
}

async function download(task) {
  const href = URL.createObjectURL(await (await post(task, shown, "text/csv")).blob());
  const name = `${shown.name.replace(/\.\w+$/, "")}-${task}.csv`;
  Object.assign(element("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function sendBurst() {
  const normal = () => Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random());
  const series = Array.from({ length: 190 }, () => {
    const length = Math.min(Math.ceil(90 * Math.exp(0.8 * normal())) + 4, 500);
    return { values: Array.from({ length }, (_, step) => Math.sin(step / 4) + normal() / 9), season: 1 };
  });
  const body = JSON.stringify({ model: $("model").value, series, summary: true });
  return call("v1/score", { method: "POST", headers: { "content-type": "application/json" }, body });
}

async function watchSlots() {
  const model = $("model").value;
  const after = picture.model === model ? picture.lastTick : Number.MAX_SAFE_INTEGER;
  const state = await (await call(`v1/slots?${new URLSearchParams({ model, after })}`)).json();
  picture.add(model, state);
  $("engine-name").textContent = `${state.slots} slots, ${state.mode}`;
  $("engine-figures").textContent =
    `${state.running} running · ${state.waiting} waiting · ${count(state.steps, "step", "steps")}`;
}

async function keepWatching() {
  if (!document.hidden && $("key-form").hidden && $("model").value) {
    await watchSlots().catch(() => ($("engine-figures").textContent = "The service does not answer."));
  }
  setTimeout(keepWatching, POLL_MILLISECONDS);
}

async function start() {
  const { models } = await (await call("v1/models")).json();
  $("key-form").hidden = true;
  const able = models.filter((model) => model.tasks.includes("forecast"));
  $("model").replaceChildren(...(able.length ? able : models).map(({ name }) => new Option(name, name)));
  await watchSlots();
  if (able[0]?.kind === "native" && !able[0].inputs.length && !table) {
    await openSample(samples[0]);
    await sendBurst();
  }
}

const samples = document.querySelectorAll("[data-sample]");
for (const button of samples) button.onclick = reporting(() => openSample(button));
for (const button of document.querySelectorAll("[data-download]")) {
  button.onclick = reporting(() => download(button.dataset.download));
}
for (const id of ["horizon", "model", "options"]) $(id).onchange = reporting(analyse);
$("controls").onsubmit = (event) => event.preventDefault();
$("key-form").onsubmit = reporting(() => {
  key = $("key").value.trim();
  return start();
});
$("file").onchange = reporting(({ target }) => {
  const [file] = target.files;
  target.value = ""; // so that the same file can be chosen again
  return file && open(file.name, file);
});
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = reporting(({ dataTransfer: { files: [file] } }) => {
  document.body.classList.remove("dragging");
  return file && open(file.name, file);
});
$("burst").onclick = reporting(() => {
  picture.skipBacklog();
  return sendBurst();
});
$("more").onclick = showMore;
$("whole").onchange = window.onresize = redraw;

await reporting(start)();
keepWatching();
