// Matplotlib has drawn the panels. This hides their lines, reads figures off them, and saves them.
const SEED_HANDICAP = 4; // pixels: where a seed runs along its mean, the mean is meant
const dot = document.getElementById("dot");

class PanelView {
  constructor(figure) {
    Object.assign(this, JSON.parse(figure.querySelector("script").textContent), { figure, hidden: new Set() });
    for (const text of figure.querySelectorAll('[class^="key-of-"]:has(text)')) {
      const toggle = () => this.toggle(text.classList[0].replace("key-of-", ""));
      Object.assign(text, { role: "checkbox", ariaChecked: true, ariaLabel: text.textContent.trim(), tabIndex: 0, onclick: toggle });
      text.onkeydown = (event) => event.key !== " " || (toggle(), false);
    }
    figure.querySelector(".save").onclick = () => this.save();
    for (const chart of figure.querySelectorAll(".chart")) {
      chart.onpointermove = chart.onpointerdown = (event) => this.describe(event, this.nearest(event));
      chart.onpointerleave = (event) => this.describe(event, null);
    }
  }

  /** The number of the drawing that is on show. */
  get shown() {
    return Number(this.figure.querySelector(".whole")?.checked ?? 0);
  }

  get svg() {
    return this.figure.querySelectorAll("svg")[this.shown];
  }

  toggle(tag) {
    const off = !this.hidden.delete(tag);
    if (off) this.hidden.add(tag);
    for (const mark of this.figure.querySelectorAll(`.${tag}, .key-of-${tag}`)) {
      mark.classList.toggle("off", off);
      if (mark.role) mark.ariaChecked = !off;
    }
  }

  /** From a point of a curve to its place in the window. */
  get placing() {
    const [left, across, top, down] = this.placings[this.shown];
    const { a, d, e, f } = this.svg.getScreenCTM();
    return (x, y) => [e + a * (left + across * x), f + d * (top + down * y)];
  }

  /** The trace that passes nearest the pointer, and the number of its nearest point. */
  nearest({ clientX, clientY }) {
    const { placing } = this;
    const frame = this.svg.querySelector(".axes_1 > g").getBoundingClientRect();
    if (clientX < frame.left || clientY > frame.bottom) return null;
    let [found, least] = [null, Infinity];
    for (const trace of this.traces.filter(({ tag }) => !this.hidden.has(tag))) {
      const places = trace.x.map((x, k) => placing(x, trace.y[k])).filter(([x]) => x <= frame.right);
      if (trace.kind === "score") places[0][0] = clientX;
      places.forEach(([x, y], k) => {
        const next = Math.min(k + 1, places.length - 1);
        const [dx, dy] = [places[next][0] - x, places[next][1] - y];
        const share = Math.min(Math.max(((clientX - x) * dx + (clientY - y) * dy) / (dx * dx + dy * dy) || 0, 0), 1);
        const distance = Math.hypot(x + share * dx - clientX, y + share * dy - clientY) + SEED_HANDICAP * (trace.kind === "seed");
        const point = share < 0.5 ? k : next;
        if (distance < least) [found, least] = [{ trace, point, place: places[point] }, distance];
      });
    }
    return found;
  }

  describe(event, found) {
    dot.hidden = !found;
    if (!found) return showTooltip(event, null);
    const { trace: { label, kind, about, x, y, low, high }, point, place } = found;
    Object.assign(dot.style, { left: `${place[0]}px`, top: `${place[1]}px` });
    const where = kind === "score" ? "" : ` at ${formatNumber(x[point], 12)} ${this.unit}`;
    const band = low?.[point] < high?.[point] ? [`band ${formatNumber(low[point])} to ${formatNumber(high[point])}`] : [];
    showTooltip(event, [label, formatNumber(y[point]) + where, ...band, about]);
  }

  save() {
    const svg = this.svg.cloneNode(true);
    svg.querySelectorAll(".off").forEach((mark) => mark.remove());
    const file = new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
    const download = `${this.figure.dataset.title.replace(/[^\w-]+/g, "-")}.svg`;
    Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download }).click();
  }
}

const views = [...document.querySelectorAll("figure")].map((figure) => new PanelView(figure));
