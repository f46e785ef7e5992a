const { panels, overhang } = JSON.parse(document.getElementById("data").textContent);
const SAVED_SIZE = [640, 360];
const KEY_ROW = 18;

/** A panel's chart and its controls. The controls hold all of its state. */
class PanelView {
  constructor(panel, figure) {
    this.panel = panel;
    this.frame = figure.querySelector(".chart");
    this.boxes = [...figure.querySelectorAll("figcaption input")];
    this.whole = figure.querySelector(".whole");
    this.boxes.forEach((box, k) => box.after(addSample(add(null, "svg", { width: 28, height: 14 }), panel.lines[k], ON_SCREEN)));
    figure.onchange = () => this.draw();
    figure.querySelector(".save").onclick = () => this.save();
    this.frame.onpointermove = this.frame.onpointerdown = (event) => this.hover(event);
    this.frame.onpointerleave = (event) => this.highlight(event, null);
    new ResizeObserver(() => this.draw()).observe(this.frame);
  }

  get lines() {
    return this.panel.lines.filter((_, k) => this.boxes[k].checked);
  }

  /** A little past the longest run that is shown. */
  get reach() {
    const ends = this.lines.flatMap(({ seeds }) => seeds.map(({ x }) => x.at(-1)));
    // Runs of one generation have their point at step 0.
    const later = () => Math.min(...this.lines.map(({ x }) => x.find((step) => step > 0) ?? Infinity));
    return ends.length ? overhang * (Math.max(...ends) || later()) : Infinity;
  }

  chartOf(size, ink) {
    return new Chart(this.panel, this.lines, this.whole.checked ? Infinity : this.reach, size, ink);
  }

  draw() {
    const { reach } = this;
    this.whole.parentElement.hidden = !this.lines.some(({ kind, x }) => kind === "curve" && x.at(-1) > reach);
    this.chart = this.chartOf([this.frame.clientWidth, this.frame.clientHeight], ON_SCREEN);
    this.frame.replaceChildren(this.chart.svg);
  }

  hover(event) {
    const { left, top } = this.frame.getBoundingClientRect();
    this.highlight(event, this.chart.nearest(event.clientX - left, event.clientY - top));
  }

  highlight(event, found) {
    this.emphasis?.remove();
    showTooltip(event, found && this.describe(found));
    if (!found) return;
    const { chart } = this;
    const { trace, point } = found;
    this.emphasis = add(chart.svg, "g");
    const path = this.emphasis.appendChild(trace.path.cloneNode());
    Object.assign(path.style, { strokeWidth: 3.5, strokeOpacity: 1 });
    if (trace.line.kind === "score") return;
    const place = { cx: chart.x(trace.x[point]), cy: chart.y(trace.y[point]) };
    add(this.emphasis, "circle", { ...place, r: 4.5, fill: ON_SCREEN.paper, stroke: ON_SCREEN.text, "stroke-width": 2 });
  }

  describe({ trace: { line, about, x, y, low, high }, point }) {
    if (line.kind === "score") return [line.label, about];
    const hasBand = low && low[point] < high[point];
    const band = hasBand ? [`band ${formatNumber(low[point])} to ${formatNumber(high[point])}`] : [];
    return [line.label, `${formatNumber(y[point])} at ${formatNumber(x[point], 12)} ${this.panel.unit}`, ...band, about];
  }

  /** What is shown, on white, with its title and its key. */
  save() {
    const { lines, panel } = this;
    const [width, height] = SAVED_SIZE;
    const whole = { width, height: 24 + height + KEY_ROW * lines.length + 6 };
    const svg = add(null, "svg", { ...whole, viewBox: `0 0 ${width} ${whole.height}`, "font-size": 12, "font-family": "sans-serif" });
    add(svg, "rect", { ...whole, fill: ON_PAPER.paper });
    add(svg, "text", { x: width / 2, y: 18, "font-size": 14, "text-anchor": "middle" }, panel.title);
    svg.appendChild(this.chartOf(SAVED_SIZE, ON_PAPER).svg).setAttribute("y", 24);
    lines.forEach((line, k) => {
      const row = add(svg, "g", { transform: `translate(62 ${24 + height + KEY_ROW * k})` });
      add(addSample(row, line, ON_PAPER), "text", { x: 34, y: 11 }, line.label);
    });
    const file = new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
    const download = `${panel.title.replace(/[^\w-]+/g, "-")}.svg`;
    Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download }).click();
  }
}

const views = [...document.querySelectorAll("figure")].map((figure, k) => new PanelView(panels[k], figure));
// After Back, the browser puts the controls as they were, and fires no event but this.
window.onpageshow = () => views.forEach((view) => view.draw());
