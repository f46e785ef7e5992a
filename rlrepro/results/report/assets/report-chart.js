const DASHES = { run: "none", curve: "7 3", score: "1.5 3.5" };
const MARKERS_ON_A_LINE = 5;
const SEED_HANDICAP = 4; // pixels: where a seed runs along its mean, the mean is meant

/** On screen the colours follow the scheme. A saved file has plain ones, which any program reads. */
const ON_SCREEN = {
  paper: "var(--card)",
  text: "var(--text)",
  grid: "var(--rule)",
  colour: ({ colour }) => (colour ? `light-dark(${colour}, color-mix(in oklab, ${colour} 68%, white))` : "var(--text)"),
};
const ON_PAPER = { paper: "#fff", text: "#1c2230", grid: "#e3e6ec", colour: ({ colour }) => colour ?? "#333842" };

/** Appends an SVG element. Text goes in as text, never as markup. */
function add(parent, name, attributes = {}, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  parent?.append(node);
  return node;
}

/** Such as 2.5M, on an axis that reaches 10,000. */
function tickText(value, range) {
  const largest = Math.max(...range.map(Math.abs));
  if (largest < 1e4 || largest >= 1e12) return formatNumber(value);
  const text = (value + 0).toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 6 });
  return text.replace("K", "k").replace("-", "−");
}

function interpolated(xs, values, x) {
  const after = xs.findIndex((other) => other >= x);
  if (after <= 0) return values.at(after);
  const share = (x - xs[after - 1]) / (xs[after] - xs[after - 1]);
  return values[after - 1] + share * (values[after] - values[after - 1]);
}

/** The line up to `reach`. `own` counts its points that were not made by cutting it. */
function cut(line, reach) {
  const own = line.x.filter((x) => x <= reach).length;
  if (own === line.x.length) return { ...line, own };
  const head = (values) => values && (own ? [...values.slice(0, own), interpolated(line.x, values, reach)] : []);
  return { ...line, own, x: head(line.x), y: head(line.y), low: head(line.low), high: head(line.high) };
}

function addStroke(parent, line, d, ink) {
  const look = { stroke: ink.colour(line), "stroke-dasharray": DASHES[line.kind], "stroke-width": line.kind === "run" ? 2 : 1.5 };
  return add(parent, "path", { d, fill: "none", "stroke-linejoin": "round", ...look });
}

function addMarker(parent, line, x, y, ink) {
  if (!line.marker) return;
  const fill = line.kind === "run" ? ink.colour(line) : ink.paper;
  add(parent, "path", { d: line.marker, transform: `translate(${x} ${y})`, fill, stroke: ink.colour(line) });
}

/** A sample of the line, 28 by 14 pixels, for a key. */
function addSample(parent, line, ink) {
  addStroke(parent, line, "M0,7H28", ink);
  addMarker(parent, line, 14, 7, ink);
  return parent;
}

/** One panel as SVG, with axes that fit `lines`, cut at `reach`. */
class Chart {
  constructor(panel, lines, reach, [width, height], ink) {
    Object.assign(this, { ink, left: 62, top: 8, right: width - 18, bottom: height - 36, traces: [] });
    this.svg = add(null, "svg", { width, height, "font-size": 11, "font-family": "sans-serif", fill: ink.text });
    const shown = lines.map((line) => (line.kind === "curve" ? cut(line, reach) : line));
    const series = shown.flatMap((line) => [line, ...line.seeds]);
    const extent = (values) => values.reduce(([low, high], v) => [Math.min(low, v), Math.max(high, v)], [Infinity, -Infinity]);
    const scores = series.flatMap(({ y, low = [], high = [] }) => [...y, ...low, ...high]);
    this.xRange = [0, 1.02 * Math.max(extent(series.flatMap(({ x }) => x))[1], 1)];
    this.yRange = scores.length ? padded(extent(scores)) : [0, 1];
    this.drawAxes(panel);
    // Many bands over each other would hide the lines.
    const opacity = shown.filter(({ kind }) => kind === "run").length <= 4 ? 0.16 : 0.07;
    for (const line of shown) this.drawBand(line, line.kind === "run" ? opacity : 0.11);
    for (const line of shown.toReversed()) this.drawLine(line);
    shown.filter(({ kind }) => kind === "score").forEach((line, k) => this.nameScore(line, k));
    if (!scores.length) add(this.svg, "text", { x: this.left + 10, y: this.top + 16 }, "no scores to show");
  }

  x(value) {
    return this.left + (value / this.xRange[1]) * (this.right - this.left);
  }

  y(value) {
    return this.bottom - ((value - this.yRange[0]) / (this.yRange[1] - this.yRange[0])) * (this.bottom - this.top);
  }

  points(xs, ys) {
    return xs.map((x, k) => `${this.x(x).toFixed(1)},${this.y(ys[k]).toFixed(1)}`);
  }

  drawAxes({ unit, measure }) {
    const { svg, left, top, right, bottom, ink } = this;
    for (const value of ticks(this.yRange, (bottom - top) / 36)) {
      add(svg, "path", { d: `M${left},${this.y(value)}H${right}`, stroke: ink.grid });
      add(svg, "text", { class: "y-tick", x: left - 6, y: this.y(value) + 4, "text-anchor": "end" }, tickText(value, this.yRange));
    }
    for (const value of ticks(this.xRange, (right - left) / 60, 1)) {
      add(svg, "path", { d: `M${this.x(value)},${top}V${bottom}`, stroke: ink.grid });
      add(svg, "text", { class: "x-tick", x: this.x(value), y: bottom + 15, "text-anchor": "middle" }, tickText(value, this.xRange));
    }
    add(svg, "text", { x: (left + right) / 2, y: bottom + 30, "text-anchor": "middle" }, unit);
    add(svg, "text", { x: -(top + bottom + 24) / 2, y: 11, "text-anchor": "middle", transform: "rotate(-90)" }, measure);
  }

  drawBand(line, opacity) {
    if (!line.low?.length) return;
    const outline = [...this.points(line.x, line.low), ...this.points(line.x, line.high).reverse()];
    add(this.svg, "path", { d: `M${outline.join(" ")}Z`, fill: this.ink.colour(line), opacity });
  }

  drawLine(line) {
    const { svg, ink } = this;
    for (const seed of line.seeds) {
      if (line.seeds.length > 1) {
        const look = { fill: "none", stroke: ink.colour(line), "stroke-width": 0.8, "stroke-opacity": 0.5 };
        const path = add(svg, "path", { d: `M${this.points(seed.x, seed.y).join(" ")}`, ...look });
        this.traces.push({ ...seed, line, path, about: seed.label, handicap: SEED_HANDICAP });
      }
      if (seed.brokeDown) {
        const d = `M${this.points(seed.x, seed.y).at(-1)}m-4,-4l8,8m0,-8l-8,8`;
        add(svg, "path", { class: "breakdown", d, stroke: ink.text, "stroke-width": 2 });
      }
    }
    if (!line.x.length) return;
    const [x, y] = line.kind === "score" ? [this.xRange, [line.y[0], line.y[0]]] : [line.x, line.y];
    const path = addStroke(svg, line, `M${this.points(x, y).join(" ")}`, ink);
    this.traces.push({ ...line, x, y, line, path, handicap: 0 });
    const phase = line.kind === "run" ? line.phase : (line.phase + 0.5) % 1;
    for (let k = 0; k < MARKERS_ON_A_LINE; k++) {
      const place = x[0] + ((k + phase) / MARKERS_ON_A_LINE) * (x.at(-1) - x[0]);
      addMarker(svg, line, this.x(place), this.y(interpolated(x, y, place)), ink);
    }
  }

  /** Dotted lines look alike. Their names stand side by side, since two may be close. */
  nameScore({ algorithm, y: [score] }, number) {
    const place = { x: this.left + 4 + ((number * 90) % (this.right - this.left - 70)), y: this.y(score) - 4 };
    add(this.svg, "text", place, `${algorithm}: ${formatNumber(score, 4)}`);
  }

  /** The line that passes nearest a position, and the number of its nearest point. */
  nearest(across, down) {
    if (across < this.left || down > this.bottom) return null;
    let [found, least] = [null, Infinity];
    for (const trace of this.traces) {
      for (let k = 0; k < trace.x.length; k++) {
        const next = Math.min(k + 1, trace.x.length - 1);
        const [x, y] = [this.x(trace.x[k]), this.y(trace.y[k])];
        const [dx, dy] = [this.x(trace.x[next]) - x, this.y(trace.y[next]) - y];
        const share = Math.min(Math.max(((across - x) * dx + (down - y) * dy) / (dx * dx + dy * dy) || 0, 0), 1);
        const distance = Math.hypot(x + share * dx - across, y + share * dy - down) + trace.handicap;
        const point = Math.min(share < 0.5 ? k : next, (trace.own ?? Infinity) - 1);
        if (distance < least) [found, least] = [{ trace, point }, distance];
      }
    }
    return found;
  }
}
