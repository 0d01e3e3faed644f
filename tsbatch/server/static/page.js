// The page's flow: a table and its options go to the service, and results or an error come back.

import { call, hasKey, upload, useKey } from "./api.js";
import { showBatching } from "./batching.js";
import { $, element } from "./dom.js";
import { count } from "./format.js";
import { limitHorizon, readOptions, resetOptions, showInferred } from "./options.js";
import { hideResults, showResults } from "./results.js";
import { reworded } from "./wording.js";

const samples = [...document.querySelectorAll("[data-sample]")];
let service = { models: [], limits: {} };
let table = null; // its name and size, and a function that fetches its content
let latestRun = new AbortController();

function reporting(action) {
  return async (event) => {
    $("error").hidden = true;
    try {
      await action(event);
    } catch (error) {
      showError(error);
    }
  };
}

function showError({ status, message }) {
  const needsKey = status === 401;
  if (needsKey) {
    $("key-form").hidden = false;
    $("key").focus();
  }
  $("error").textContent = needsKey ? "That key was not accepted. Check it, and try again." : reworded(message);
  $("error").hidden = needsKey && !hasKey();
}

function showProgress(text) {
  $("progress").textContent = text;
  $("results").ariaBusy = text !== "";
}

async function run() {
  if (!table) return;
  latestRun.abort();
  const { signal } = (latestRun = new AbortController());
  showProgress(`Working on ${table.name}…`);
  try {
    const reply = await (await send("charts", signal)).json();
    signal.throwIfAborted();
    showInferred(reply.dialect, reply.frequencies);
    showResults(table.name, reply);
  } catch (error) {
    if (signal.aborted) return;
    hideResults();
    showError(error);
    if ([413, 422].includes(error.status)) await offerColumns(signal);
  } finally {
    if (!signal.aborted) showProgress("");
  }
}

// Choosing other columns may be the remedy for a refusal, which does not name them.
async function offerColumns(signal) {
  const columns = await send("columns", signal).then((reply) => reply.json()).catch(() => null);
  if (columns && !signal.aborted) showInferred({ columns }, []);
}

// The options are read at each call, so that a download has even those just typed.
async function send(route, signal) {
  const [{ size, content }, limit] = [table, service.limits.max_body];
  // The service would refuse it during the upload, which browsers report as a lost connection.
  if (size > limit) {
    const problem = `The file has ${count(size, "byte")}, and the limit is ${count(limit, "byte")}.`;
    throw new Error(`${problem} Use the tsbatch command.`);
  }
  const options = readOptions();
  return upload(route, await content(), options, signal);
}

function open(chosen, horizon) {
  table = chosen;
  for (const button of samples) button.ariaPressed = button.dataset.sample === table.name;
  $("chosen").textContent = table.name;
  resetOptions(horizon);
  $("search").value = "";
  hideResults();
  return run();
}

// On a phone the results lie below all the options.
async function revealing(opening) {
  await opening;
  if ($("results").offsetTop > $("options").offsetTop) $("results").scrollIntoView();
}

function openFile(file) {
  let copy; // a browser refuses to read a file again once it has changed
  const content = () => (copy ??= file.arrayBuffer());
  return file && revealing(open({ name: file.name, size: file.size, content }));
}

function openSample({ dataset: { sample, horizon } }) {
  return open({ name: sample, content: async () => (await call(`static/samples/${sample}`)).blob() }, horizon);
}

async function download(kind) {
  const name = `${table.name.replace(/(\.\w+)?\.(gz|bz2|xz|zst|zip)$|\.\w+$/, "")}-${kind}.csv`;
  const href = URL.createObjectURL(await (await send(kind)).blob());
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const chosenModel = () => service.models.find(({ name }) => name === $("model").value);

function describeEngine() {
  $("engine").textContent = `This service runs in ${chosenModel().mode} mode.`;
}

async function start() {
  service = await (await call("v1/models")).json();
  $("key-form").hidden = true;
  limitHorizon(service.limits.max_horizon);
  const able = service.models.filter(({ tasks }) => tasks.includes("score"));
  $("model").replaceChildren(...(able.length ? able : service.models).map(({ name }) => new Option(name, name)));
  $("model-field").hidden = $("model").length === 1;
  describeEngine();
  const { kind, inputs } = chosenModel();
  const suitsSamples = kind === "native" && !inputs.length;
  const results = table || !suitsSamples ? run() : openSample(samples[0]);
  showBatching(await (await call("page/batching")).json());
  await results;
}

for (const button of samples) button.onclick = reporting(() => revealing(openSample(button)));
for (const button of document.querySelectorAll("[data-download]")) {
  button.onclick = reporting(() => download(button.dataset.download));
}
$("options").onchange = reporting(run);
$("model").onchange = reporting(() => {
  describeEngine();
  return run();
});
$("key-form").onsubmit = reporting((event) => {
  event.preventDefault();
  useKey($("key").value);
  return start();
});
$("file").onchange = reporting(({ target }) => {
  const [file] = target.files;
  target.value = ""; // so that the same file can be chosen again
  return openFile(file);
});
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = reporting((event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  return openFile(event.dataTransfer.files[0]);
});

reporting(start)();
