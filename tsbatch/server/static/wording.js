// The service's messages name the API's options. The page names its controls instead.

import { labelOf } from "./options.js";

// Quoted text is the user's own, and is matched only so that it stays as it is.
const QUOTED = /(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)/;
const OPTION = /\b(?:id_col|time_col|target_col|time_format|na_values|dayfirst|freq)\b/;
// These are ordinary words too.
const WORD_OPTION = /(?<=\b[Ss]et |, or )(?:cutoff|decimal|duplicates|encoding|fill|separator|sheet)\b/;
const TERM = new RegExp(`${QUOTED.source}|${OPTION.source}|${WORD_OPTION.source}`, "g");
const PHRASES = [
  [/ to true or false \(--dayfirst or --no-dayfirst\)/, ""],
  [/ \((?:\d+ x )?max_\w+\)/, ""],
  [/Split it into several requests\./, "Choose fewer columns or a smaller file, or use the tsbatch command."],
  [/^The URL's options .* Expected `(?:int|float).* at `\$\.(\w+).*/, (_, name) => `${control(name)} takes numbers.`],
  [/\(0, 100\), or 0,100 in a command\. Either may be None, or/, "0,100. Either may be"],
  [/^The request takes/, "The table takes"],
];

const control = (name) => `“${labelOf(name)}”`;

export function reworded(message) {
  const text = PHRASES.reduce((text, phrase) => text.replace(...phrase), message)
    .replace(TERM, (term) => (/^['"]/.test(term) ? term : control(term)));
  return text.charAt(0).toUpperCase() + text.slice(1);
}
