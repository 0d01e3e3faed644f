// The form of options. They belong to one file, and are cleared for the next.

import "./column_picker.js";
import { $ } from "./dom.js";

const DATE_ORDERS = { dmy: "day first", mdy: "month first" };
const form = $("options");
const field = (name) => form.querySelector(`[name="${name}"]`);
const pickers = [...form.querySelectorAll("column-picker")];

export function labelOf(name) {
  const control = field(name);
  return control?.getAttribute("label") ?? control?.labels[0].firstChild.textContent.trim() ?? name;
}

export function readOptions() {
  const invalid = form.querySelector("input:invalid");
  if (invalid) throw new Error(`“${labelOf(invalid.name)}”: ${invalid.validationMessage}`);
  const options = new URLSearchParams([...new FormData(form)].filter(([, value]) => value !== ""));
  for (const picker of pickers) {
    for (const column of picker.chosen) options.append(picker.getAttribute("name"), column);
  }
  if ($("model").value) options.set("model", $("model").value);
  return options;
}

export function resetOptions(horizon) {
  form.reset();
  if (horizon) field("horizon").value = horizon;
  for (const picker of pickers) picker.reset();
  showInferred({}, []);
}

export function limitHorizon(most) {
  field("horizon").max = most;
}

// Each control that was left on Auto shows what the service chose.
export function showInferred({ columns = [], ids, time, values, date_order: order }, frequencies) {
  const auto = (choice) => (choice ? `Auto: ${choice}` : "Auto");
  field("id_col").offer(columns, ids);
  field("time_col").offer(columns, time);
  field("target_col").offer(columns, values);
  field("freq").placeholder = auto(!field("freq").value && frequencies.join(", "));
  field("dayfirst").options[0].text = auto(!field("dayfirst").value && DATE_ORDERS[order]);
}

// Browsers know the name of every country, but cannot list their codes.
function countries() {
  const names = new Intl.DisplayNames("en", { type: "region", fallback: "none" });
  const letters = [..."ABCDEFGHIJKLMNOPQRSTUVWXYZ"];
  return letters
    .flatMap((first) => letters.map((second) => first + second))
    .filter((code) => names.of(code) && new Intl.Locale(`en-${code}`).region === code)
    .map((code) => new Option(names.of(code), code));
}

$("countries").append(...countries());
form.onsubmit = (event) => event.preventDefault();
