function formatNumber(value, digits = 6) {
  if (!Number.isFinite(value)) return String(value);
  if (value !== 0 && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e12)) {
    return value.toExponential(Math.min(digits, 3) - 1);
  }
  const whole = Math.abs(value) >= 10 ** digits;
  const precision = whole ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits };
  return (value + 0).toLocaleString("en-US", precision).replace("-", "−");
}

/** About `count` round values within the range, at least `leastStep` apart. */
function ticks([from, to], count, leastStep = 0) {
  const [low, high] = from < to ? [from, to] : [to, from];
  const rough = Math.max((high - low) / Math.max(count, 1), leastStep);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, k) => (first + k) * step);
}

/** The range with a margin. A single value gets room on both sides. */
function padded([low, high], share = 0.05) {
  const margin = (high - low) * share || Math.max(Math.abs(low) * share, 1);
  return [low - margin, high + margin];
}

/** Lines of text beside the pointer, or none. */
function showTooltip(event, lines) {
  const tooltip = document.getElementById("tooltip");
  tooltip.hidden = !lines;
  if (!lines) return;
  tooltip.textContent = lines.join("\n");
  const beside = (at, size, room) => `${at + size + 24 > room ? at - size - 14 : at + 14}px`;
  tooltip.style.left = beside(event.clientX, tooltip.offsetWidth, innerWidth);
  tooltip.style.top = beside(event.clientY, tooltip.offsetHeight, innerHeight);
}
