// Numbers as text.

/** Only a certainty shows as 0% or 100%. @param {number} p */
export function percent(p) {
  if (p === 0 || p === 1) return `${100 * p}%`;
  return p < 0.0005 ? "<0.1%" : p >= 0.9995 ? ">99.9%" : `${(100 * p).toFixed(1)}%`;
}

/** JSON has null for what is not finite. @param {number | null} x */
export function rounded(x, digits = 4) {
  if (x === null) return "–";
  const size = Math.abs(x);
  if (size !== 0 && (size < 1e-4 || size >= 1e9)) return x.toExponential(2);
  return `${size >= 10 ** digits ? Math.round(x) : Number(x.toPrecision(digits))}`;
}

/** From its logarithm, since it may be below the range of a number. @param {number} log */
export function chance(log) {
  if (log > -600) return rounded(Math.exp(log), 3);
  const exponent = Math.floor(log / Math.LN10);
  return `${(10 ** (log / Math.LN10 - exponent)).toFixed(2)}e${exponent}`;
}

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
