// Numbers and times as text.

const DAY = 86_400_000;
const ISO_LENGTHS = [[DAY, 10], [60_000, 16], [1000, 19]];

export const count = (n, one, many = `${one}s`) => `${n.toLocaleString("en")} ${n === 1 ? one : many}`;

// Rounds to so many significant digits or so many decimals, whichever keeps more.
function numberFormat(digits, decimals) {
  const settings = { maximumSignificantDigits: digits };
  const rounding = { maximumFractionDigits: decimals, roundingPriority: "morePrecision" };
  const plain = new Intl.NumberFormat("en", { ...settings, ...rounding });
  const scientific = new Intl.NumberFormat("en", { ...settings, notation: "scientific" });
  const isExtreme = (size) => size >= 1e16 || (size > 0 && size < 1e-9);
  return (value) => (value === null ? "none" : (isExtreme(Math.abs(value)) ? scientific : plain).format(value));
}

export const exact = numberFormat(12, 0);

export function extent(values) {
  const known = values.filter((value) => value !== null);
  return [known.reduce((a, b) => Math.min(a, b), Infinity), known.reduce((a, b) => Math.max(a, b), -Infinity)];
}

// Estimates get enough digits to show a thousandth of the range of the series' values.
export function estimateFormat(values) {
  const [low, high] = extent(values);
  const decimals = high > low ? 3 - Math.floor(Math.log10(high - low)) : 0;
  return numberFormat(4, Math.min(Math.max(decimals, 0), 20));
}

// Times are on the table's own clock. As text without a zone, the viewer's zone cannot move them.
export const dateText = (time) => new Date(time).toISOString().slice(0, -1).replace("T", " ");

export function dateTexts(times) {
  const [, length] = ISO_LENGTHS.find(([span]) => times.every((time) => time % span === 0)) ?? [];
  return times.map((time) => dateText(time).slice(0, length));
}
