// Numbers and times as text.

const DAY = 86_400_000;
const ISO_LENGTHS = [[DAY, 10], [60_000, 16], [1000, 19]];

export const count = (n, one, many = `${one}s`) => `${n.toLocaleString("en")} ${n === 1 ? one : many}`;

export const exact = (value) => value?.toLocaleString("en", { maximumSignificantDigits: 12 }) ?? "none";

export function extent(values) {
  const known = values.filter((value) => value !== null);
  return [known.reduce((a, b) => Math.min(a, b), Infinity), known.reduce((a, b) => Math.max(a, b), -Infinity)];
}

// Estimates get enough digits to show a thousandth of the range of the series' values.
export function estimateFormat(values) {
  const [low, high] = extent(values);
  const decimals = high > low ? 3 - Math.floor(Math.log10(high - low)) : 0;
  const { format } = new Intl.NumberFormat("en", {
    maximumSignificantDigits: 4,
    maximumFractionDigits: Math.min(Math.max(decimals, 0), 20),
    roundingPriority: "morePrecision",
  });
  return (value) => (value === null ? "none" : format(value));
}

// Times are on the table's own clock. As text without a zone, the viewer's zone cannot move them.
export const dateText = (time) => new Date(time).toISOString().slice(0, -1).replace("T", " ");

export function dateTexts(times) {
  const [, length] = ISO_LENGTHS.find(([span]) => times.every((time) => time % span === 0)) ?? [];
  return times.map((time) => dateText(time).slice(0, length));
}
