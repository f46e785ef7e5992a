const element = (id) => document.getElementById(id);
const run = JSON.parse(element("data").textContent);
const generations = run.generations;

const HOVER_PIXELS = 12;
const LEADERS = 10; // ranks in the list at a time
const PARENT = -1; // in place of a row: the elite or the centre
const PLAY_SECONDS = 12;
const LEAST_ZOOM = 1e-5;

const cloud = new Plot(element("cloud"), run.axes);
const curve = new Plot(element("curve"), ["generation", "return"]);
const state = {
  index: null, // of the generation shown
  selected: 0, // a row of it, as `hovered` and `beforeClick` are
  hovered: null,
  beforeClick: null,
  view: null, // the ranges of a zoom
  drag: null,
  wasDragged: false,
  timer: null, // during Play
};
const current = () => generations[state.index];

function decoded(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let k = 0; k < text.length; k++) bytes[k] = text.charCodeAt(k);
  return bytes.buffer;
}

/** A generation's columns, worst fitness first, decoded on first use. */
function columns(generation) {
  if (!generation.columns) {
    const buffer = decoded(generation.packed);
    const { shown } = generation;
    const column = (Type, position) => new Type(buffer, 4 * shown * position, shown);
    generation.columns = {
      x: column(Float32Array, 0),
      y: column(Float32Array, 1),
      fitness: column(Float32Array, 2),
      number: column(Uint32Array, 3),
      length: column(Uint32Array, 4),
    };
    generation.packed = null;
  }
  return generation.columns;
}

// A run may have measured neither of these for the parent.
const placeOf = (row) => (row === PARENT ? current().parent : [columns(current()).x[row], columns(current()).y[row]]);
const fitnessOf = (row) => (row === PARENT ? current().parentFitness : columns(current()).fitness[row]);
const hasParent = () => current().parent || current().parentFitness !== null || current().parentReplayable;

/** From 0, the best. The parent comes before it. */
const rankOf = (row) => (row === PARENT ? -1 : current().shown - 1 - row);

/** The row of that rank, or of the nearest that there is. */
function rowOf(rank) {
  const { shown } = current();
  return rank < 0 && hasParent() ? PARENT : shown - 1 - Math.min(Math.max(rank, 0), shown - 1);
}

function colourRange() {
  return element("own-colours").checked ? [current().worst, current().best] : run.fitnessRange;
}

function colourOf(fitness, [low, high]) {
  const share = high > low ? (fitness - low) / (high - low) : 0.5;
  return run.colours[Math.round(Math.min(Math.max(share, 0), 1) * (run.colours.length - 1))];
}

function wholeView() {
  let [xRange, yRange] = run.bounds.map((range) => padded(range));
  if (!run.maze) return [xRange, yRange];
  // The maze keeps its proportions, with y downwards as its papers draw it.
  const unit = Math.max((xRange[1] - xRange[0]) / cloud.width, (yRange[1] - yRange[0]) / cloud.height);
  const around = ([low, high], half) => [(low + high) / 2 - half, (low + high) / 2 + half];
  return [around(xRange, (unit * cloud.width) / 2), around(yRange, (-unit * cloud.height) / 2)];
}

function drawWalls({ walls }) {
  for (const [x1, y1, x2, y2] of walls) cloud.line([[x1, y1], [x2, y2]], "#c4cbd9", 2.5);
}

function drawStartAndGoal({ start, goal }) {
  for (const [name, place, colour] of [["start", start, "#c4cbd9"], ["goal", goal, cssColour("--score")]]) {
    cloud.marker(...place, 7, colour);
    cloud.label(name, ...place, colour);
  }
}

function drawEarlier() {
  cloud.pen.fillStyle = "#8791a640";
  for (const generation of generations.slice(0, state.index)) {
    const xy = (generation.traces ??= new Float32Array(decoded(generation.backdrop)));
    for (let k = 0; k < xy.length; k += 2) cloud.speck(xy[k], xy[k + 1], 2);
  }
}

let cloudPicture = null;

/** Hovering redraws only the markers, over a copy of the rest. */
function drawCloud() {
  cloud.measure();
  cloud.axes(...(state.view ?? wholeView()));
  if (element("earlier").checked) drawEarlier();
  if (run.maze) drawWalls(run.maze);
  const { x, y, fitness } = columns(current());
  const radius = Math.min(60 / x.length ** 0.42, 5);
  const range = colourRange();
  for (let k = 0, colour; k < x.length; k++) {
    const next = colourOf(fitness[k], range);
    if (next !== colour) cloud.pen.fillStyle = colour = next;
    if (radius < 2) cloud.speck(x[k], y[k], 3);
    else cloud.dot(x[k], y[k], radius);
  }
  if (run.maze) drawStartAndGoal(run.maze);
  if (current().parent) cloud.marker(...current().parent, 8, "#fff", "diamond");
  cloudPicture = cloud.pen.getImageData(0, 0, cloud.canvas.width || 1, cloud.canvas.height || 1);
  element("reset-view").disabled = !state.view;
  drawMarkers();
}

/** The selected row and the hovered one, each with its ring's colour. */
function marked() {
  return [[state.selected, cssColour("--accent")], [state.hovered, "#fff"]].filter(([row]) => row !== null);
}

function drawMarkers() {
  cloud.pen.putImageData(cloudPicture, 0, 0);
  for (const [row, colour] of marked()) {
    if (placeOf(row)) cloud.marker(...placeOf(row), row === PARENT ? 12 : 8, colour);
  }
  drawCurve();
}

function drawCurve() {
  const series = (name) => generations.map((generation) => [generation.number, generation[name]]);
  const lines = [[series("mean"), "--mean"], [series("best"), "--best"], [run.scores, "--score"]];
  const { number, worst, best } = current();
  curve.measure();
  curve.axes(padded(run.curveBounds[0], 0.03), padded(run.curveBounds[1]), 1);
  curve.area([...series("low"), ...series("high").reverse()], cssColour("--mean"), 0.18);
  curve.line([[number, curve.yRange[0]], [number, curve.yRange[1]]], "#ffffff40", 1);
  curve.line([[number, worst], [number, best]], "#ffffff70", 3);
  for (const [points, name] of lines) {
    const colour = cssColour(name);
    curve.line(points, colour, 1.8);
    curve.pen.fillStyle = colour;
    if (points.length <= 30) for (const point of points) curve.dot(...point, 2.5);
  }
  for (const [row, colour] of marked()) {
    if (fitnessOf(row) !== null) curve.marker(number, fitnessOf(row), 5, colour);
  }
}

const nameOf = (row) => (row === PARENT ? run.parentName : `Offspring ${columns(current()).number[row]}`);

function describePlace(point) {
  return `at (${point.slice(0, run.axes[1] ? 2 : 1).map((value) => formatNumber(value, 4)).join(", ")})`;
}

function describe(row) {
  const length = columns(current()).length[row];
  return [
    fitnessOf(row) !== null && `fitness ${formatNumber(fitnessOf(row))}`,
    length && `${formatNumber(length, 9)} steps${current().episodes > 1 ? " an episode" : ""}`,
    placeOf(row) && describePlace(placeOf(row)),
  ].filter(Boolean);
}

function showCommand(id, name, flags) {
  const unbroken = (textContent, className = "") => Object.assign(document.createElement("span"), { textContent, className });
  const path = unbroken(run.path, "path");
  path.title = run.path;
  element(id).replaceChildren(`rlrepro ${name} `, path, ...flags.flatMap((flag) => [" ", unbroken(flag)]));
  element(id).nextElementSibling.textContent = "Copy";
}

const isReplayable = (row) => (row === PARENT ? current().parentReplayable : current().replayable);

function replayNote(row) {
  const { replayable, episodes } = current();
  if (!replayable) return run.noReplayNote;
  if (!isReplayable(row)) return "This run did not record its weights with the generation.";
  let note = run.replayNote;
  if (row === PARENT) note = "Both play new episodes, so the score can differ.";
  else if (episodes > 1) note = `viz films the first of its ${episodes} episodes; evaluate plays them all.`;
  return `${note} ${run.flagsNote}`;
}

const isListFocused = () => [element("parent-key"), ...element("leaders").children].includes(document.activeElement);

/** `moveFocus` takes the keyboard's focus along to the row's button. */
function select(row, moveFocus = isListFocused()) {
  const generation = current().number;
  const offspring = row === PARENT ? run.parentName.toLowerCase() : columns(current()).number[row];
  state.selected = row;
  element("selected").textContent = `${nameOf(row)} of generation ${generation}`;
  element("details").textContent = describe(row).join(" · ");
  const flags = [...run.flags, `--generation ${generation}`, `--offspring ${offspring}`];
  showCommand("command", "viz", [...flags, `--out ${row === PARENT ? offspring : "offspring"}.mp4`]);
  showCommand("evaluate-command", "evaluate", flags);
  element("replay").hidden = !isReplayable(row);
  element("replay-note").textContent = replayNote(row);
  listLeaders(Math.max(rankOf(row), 0));
  for (const button of [element("parent-key"), ...element("leaders").children]) {
    const isPressed = button.row === row;
    button.setAttribute("aria-pressed", isPressed);
    if (isPressed && moveFocus) button.focus({ preventScroll: true });
  }
}

function choose(row, moveFocus) {
  pause();
  select(row, moveFocus);
  drawMarkers();
}

function standFor(button, row) {
  return Object.assign(button, {
    row,
    onclick: () => choose(button.row),
    onpointerenter: () => hover(button.row),
    onpointerleave: () => hover(null),
  });
}

/** The ten around that rank. The buttons stay, since a new one would not have the focus. */
function listLeaders(rank) {
  const { shown, count } = current();
  const { fitness, number } = columns(current());
  const first = rank - (rank % LEADERS);
  [...element("leaders").children].forEach((button, place) => {
    button.hidden = first + place >= shown;
    button.row = button.hidden ? null : rowOf(first + place);
    if (button.hidden) return;
    const name = Object.assign(document.createElement("small"), { textContent: `#${number[button.row]}` });
    button.replaceChildren(formatNumber(fitness[button.row], 4), name);
  });
  const ranks = first ? `Ranks ${formatNumber(first + 1)} to ${formatNumber(Math.min(first + LEADERS, shown))}` : "Best";
  element("leaders-title").textContent = `${ranks} of ${shown < count ? "those shown" : "this generation"}`;
}

function showLegend() {
  const { shown, count, parent, parentFitness } = current();
  const [low, high] = colourRange();
  const colours = high > low ? run.colours : Array(2).fill(colourOf(low, [low, high]));
  element("low").textContent = formatNumber(low, 4);
  element("high").textContent = high > low ? formatNumber(high, 4) : "for all";
  element("ramp").style.background = `linear-gradient(to right, ${colours})`;
  element("parent-key").hidden = !hasParent();
  element("parent-key").classList.toggle("key", Boolean(parent));
  element("parent-key").textContent = run.parentName + (parentFitness === null ? "" : `, fitness ${formatNumber(parentFitness)}`);
  element("earlier-key").hidden = !element("earlier").checked || state.index === 0;
  element("count").textContent =
    (shown < count ? `thinned to ${formatNumber(shown)} of ` : "") + `${formatNumber(count)} offspring`;
}

function showGeneration(wanted) {
  const index = Math.min(Math.max(wanted, 0), generations.length - 1);
  if (index === state.index) return;
  // The parent stays chosen, and so does a rank while the keyboard is in the list.
  const wasInList = isListFocused();
  const rank = wasInList || state.selected === PARENT ? rankOf(state.selected) : 0;
  state.index = index;
  state.beforeClick = null;
  state.hovered = null;
  element("tooltip").hidden = true;
  element("slider").value = state.index;
  element("slider").setAttribute("aria-valuetext", current().number);
  element("generation").textContent = `Generation ${current().number}`;
  showLegend();
  select(rowOf(rank), wasInList);
  drawCloud();
}

function followControls() {
  showGeneration(Number(element("slider").value));
  showLegend();
  drawCloud();
}

function play() {
  const atEnd = () => state.index === generations.length - 1;
  if (atEnd()) showGeneration(0);
  state.timer = setInterval(() => {
    showGeneration(state.index + 1);
    if (atEnd()) pause();
  }, Math.min(Math.max((1000 * PLAY_SECONDS) / generations.length, 40), 700));
  element("play").textContent = "Pause";
}

function pause() {
  state.timer = clearInterval(state.timer);
  element("play").textContent = "Play";
}

const togglePlay = () => (state.timer ? pause() : play());

function hover(row) {
  if (row === state.hovered) return;
  state.hovered = row;
  drawMarkers();
}

/** The row nearest the pointer. Of several on one spot, the fittest, which is drawn on top. */
function rowAt({ offsetX, offsetY }) {
  const { x, y } = columns(current());
  let [nearest, least] = [null, HOVER_PIXELS ** 2];
  for (let k = 0; k < x.length; k++) {
    const [across, down] = [cloud.x(x[k]), cloud.y(y[k])];
    const distance = (across - offsetX) ** 2 + (down - offsetY) ** 2;
    if (distance <= least && cloud.contains(across, down)) [nearest, least] = [k, distance];
  }
  return nearest;
}

/** The offspring under the pointer, and then the parent, whose diamond often lies on one. */
function rowsAt(event) {
  const { parent } = current();
  const { offsetX, offsetY } = event;
  if (!cloud.contains(offsetX, offsetY)) return [];
  const onParent = parent && Math.hypot(cloud.x(parent[0]) - offsetX, cloud.y(parent[1]) - offsetY) <= HOVER_PIXELS;
  return [rowAt(event), onParent ? PARENT : null].filter((row) => row !== null);
}

/** The generation nearest the pointer, or null in the margin. */
function indexAt({ offsetX, offsetY }) {
  if (!curve.contains(offsetX, offsetY)) return null;
  const [value] = curve.valueAt(offsetX, offsetY);
  const gaps = generations.map(({ number }) => Math.abs(number - value));
  return gaps.reduce((nearest, gap, index) => (gap < gaps[nearest] ? index : nearest), 0);
}

function setView(view) {
  state.view = view;
  drawCloud();
}

function pan(event) {
  const { from, view } = state.drag;
  const moved = [event.offsetX - from[0], event.offsetY - from[1]];
  state.drag.moved ||= Math.hypot(...moved) > 4;
  if (!state.drag.moved) return;
  const shares = [-moved[0] / cloud.width, moved[1] / cloud.height];
  setView(view.map(([low, high], axis) => [low, high].map((end) => end + shares[axis] * (high - low))));
}

function zoom(event) {
  if (!cloud.contains(event.offsetX, event.offsetY)) return;
  event.preventDefault();
  const factor = Math.exp(Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY) / 400, 0.3));
  const centre = cloud.valueAt(event.offsetX, event.offsetY);
  const view = [cloud.xRange, cloud.yRange].map((range, axis) =>
    range.map((end) => centre[axis] + (end - centre[axis]) * factor),
  );
  const [whole] = wholeView();
  const share = (view[0][1] - view[0][0]) / (whole[1] - whole[0]);
  if (share > LEAST_ZOOM) setView(share < 1 ? view : null);
}

Object.assign(cloud.canvas, {
  onpointerdown(event) {
    if (event.button !== 0) return;
    if (rowsAt(event).length) pause(); // or the point would be gone before the button is released
    cloud.canvas.setPointerCapture(event.pointerId);
    state.drag = { from: [event.offsetX, event.offsetY], view: [cloud.xRange, cloud.yRange] };
  },
  onpointermove(event) {
    if (state.drag) return pan(event);
    const rows = rowsAt(event);
    const lines = rows.flatMap((row) => ["", nameOf(row), ...describe(row)]).slice(1);
    hover(rows.at(-1) ?? null);
    showTooltip(event, rows.length ? lines : null);
  },
  onpointerup() {
    state.wasDragged = state.drag?.moved;
    state.drag = null;
  },
  onclick(event) {
    if (event.detail > 1) return;
    state.beforeClick = state.selected;
    // A second click on the diamond takes the offspring beneath it.
    const rows = state.wasDragged ? [] : rowsAt(event);
    if (rows.length) choose(state.selected === PARENT ? rows[0] : rows.at(-1));
  },
  onpointercancel: () => (state.drag = null),
  onpointerleave: (event) => (hover(null), showTooltip(event, null)),
  ondblclick() {
    select(state.beforeClick ?? state.selected); // its first click was no choice
    setView(null);
  },
});
cloud.canvas.addEventListener("wheel", zoom, { passive: false });

Object.assign(curve.canvas, {
  onpointerdown: (event) => event.button === 0 && showGeneration(indexAt(event) ?? state.index),
  onpointermove(event) {
    const index = indexAt(event);
    if (index === null) return showTooltip(event, null);
    if (event.buttons === 1) showGeneration(index);
    const figures = ["best", "mean", "worst"].map((name) => `${name} ${formatNumber(generations[index][name])}`);
    const { number } = generations[index];
    const score = run.scores.find(([scored]) => scored === number);
    if (score) figures.push(`logged score ${formatNumber(score[1])}`);
    showTooltip(event, [`Generation ${number}`, ...figures]);
  },
  onpointerleave: (event) => showTooltip(event, null),
});

element("slider").oninput = (event) => showGeneration(Number(event.target.value));
element("slider").disabled = element("play").disabled = generations.length === 1;
element("play").onclick = togglePlay;
element("earlier").onchange = element("own-colours").onchange = followControls;
standFor(element("parent-key"), PARENT);
for (let place = 0; place < LEADERS; place++) element("leaders").append(standFor(document.createElement("button"), null));
// Play changes what these stand for, and would do so during a click.
element("leaders").onpointerdown = element("selection").onpointerdown = pause;
element("reset-view").onclick = () => setView(null);
for (const button of element("replay").querySelectorAll("button")) {
  button.onclick = async () => {
    const command = button.previousElementSibling;
    pause();
    getSelection().selectAllChildren(command);
    const copied = await navigator.clipboard?.writeText(command.textContent).then(() => true, () => false);
    button.textContent = copied ? "Copied" : "Ctrl-C";
  };
}

document.onkeydown = (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  // Outside the list, the last four scroll the page or move the slider.
  const leaps = isListFocused() ? { PageUp: -LEADERS, PageDown: LEADERS, Home: -Infinity, End: Infinity } : {};
  const ranks = { ArrowUp: -1, ArrowDown: 1, ...leaps }[event.key];
  if (step) showGeneration(state.index + step);
  else if (ranks) choose(rowOf(rankOf(state.selected) + ranks), true);
  else if (event.key === " " && event.target === document.body && generations.length > 1) togglePlay();
  else return;
  event.preventDefault();
};

showGeneration(Number(element("slider").value));
// After Back, the browser puts the controls as they were, and fires no event but this.
window.onpageshow = followControls;
cloud.whenResized(drawCloud);
curve.whenResized(drawCurve);
