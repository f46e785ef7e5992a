const cssColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

/** A canvas with axes. Positions are CSS pixels; `xRange` and `yRange` are in the data's units. */
class Plot {
  constructor(canvas, labels) {
    this.canvas = canvas;
    this.labels = labels;
    this.pen = canvas.getContext("2d", { willReadFrequently: true });
  }

  /** Follows the size on screen, and clears. */
  measure() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    this.size = [width, height];
    this.canvas.width = Math.round(width * devicePixelRatio);
    this.canvas.height = Math.round(height * devicePixelRatio);
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    [this.left, this.top] = [this.labels[1] ? 66 : 54, 6];
    [this.width, this.height] = [Math.max(width - this.left - 10, 1), Math.max(height - 44, 1)];
  }

  whenResized(draw) {
    new ResizeObserver(() => {
      const [width, height] = this.size;
      if (width !== this.canvas.clientWidth || height !== this.canvas.clientHeight) draw();
    }).observe(this.canvas);
  }

  x(value) {
    return this.left + ((value - this.xRange[0]) / (this.xRange[1] - this.xRange[0])) * this.width;
  }

  y(value) {
    return this.top + ((this.yRange[1] - value) / (this.yRange[1] - this.yRange[0])) * this.height;
  }

  valueAt(x, y) {
    return [
      this.xRange[0] + ((x - this.left) / this.width) * (this.xRange[1] - this.xRange[0]),
      this.yRange[1] - ((y - this.top) / this.height) * (this.yRange[1] - this.yRange[0]),
    ];
  }

  /** Whether a position lies within the axes, and not in their margin. */
  contains(x, y) {
    return x >= this.left && x <= this.left + this.width && y >= this.top && y <= this.top + this.height;
  }

  /** Draws the grid and its labels, and clips what follows to the area within. */
  axes(xRange, yRange, leastXStep = 0) {
    Object.assign(this, { xRange, yRange });
    const { pen, left, top, width, height } = this;
    const grid = cssColour("--line");
    pen.font = "11px system-ui, sans-serif";
    pen.fillStyle = cssColour("--faint");
    pen.textBaseline = "middle";
    pen.textAlign = "right";
    for (const value of ticks(yRange, height / 45)) {
      this.line([[xRange[0], value], [xRange[1], value]], grid, 0.7);
      pen.fillText(formatNumber(value), left - 7, this.y(value));
    }
    pen.textAlign = "center";
    for (const value of ticks(xRange, width / 70, leastXStep)) {
      this.line([[value, yRange[0]], [value, yRange[1]]], grid, 0.7);
      pen.fillText(formatNumber(value), this.x(value), top + height + 12);
    }
    pen.fillText(this.labels[0], left + width / 2, top + height + 30);
    pen.save();
    pen.rotate(-Math.PI / 2);
    pen.fillText(this.labels[1], -top - height / 2, 8);
    pen.restore();
    pen.beginPath();
    pen.rect(left, top, width, height);
    pen.clip();
  }

  trace(points) {
    this.pen.beginPath();
    for (const [x, y] of points) this.pen.lineTo(this.x(x), this.y(y));
  }

  line(points, colour, thickness) {
    this.trace(points);
    Object.assign(this.pen, { strokeStyle: colour, lineWidth: thickness });
    this.pen.lineCap = this.pen.lineJoin = "round";
    this.pen.stroke();
  }

  area(points, colour, opacity) {
    this.trace(points);
    Object.assign(this.pen, { fillStyle: colour, globalAlpha: opacity });
    this.pen.fill();
    this.pen.globalAlpha = 1;
  }

  dot(x, y, radius) {
    this.pen.beginPath();
    this.pen.arc(this.x(x), this.y(y), radius, 0, 2 * Math.PI);
    this.pen.fill();
  }

  /** A square on whole pixels, which is several times quicker to draw than a dot. */
  speck(x, y, side) {
    this.pen.fillRect(Math.round(this.x(x) - side / 2), Math.round(this.y(y) - side / 2), side, side);
  }

  /** A ring or a diamond, edged in black so that it shows on any colour. */
  marker(x, y, radius, colour, shape = "ring") {
    const { pen } = this;
    const [px, py] = [this.x(x), this.y(y)];
    pen.beginPath();
    if (shape === "ring") pen.arc(px, py, radius, 0, 2 * Math.PI);
    else for (const [dx, dy] of [[1, 0], [0, 1], [-1, 0], [0, -1]]) pen.lineTo(px + dx * radius, py + dy * radius);
    pen.closePath();
    for (const [strokeStyle, lineWidth] of [["#000", 4], [colour, 2]]) {
      Object.assign(pen, { strokeStyle, lineWidth });
      pen.stroke();
    }
  }

  label(text, x, y, colour) {
    Object.assign(this.pen, { fillStyle: colour, strokeStyle: "#000", lineWidth: 3, textAlign: "left" });
    this.pen.strokeText(text, this.x(x) + 12, this.y(y));
    this.pen.fillText(text, this.x(x) + 12, this.y(y));
  }
}
