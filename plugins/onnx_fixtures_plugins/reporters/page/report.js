"use strict";

// Only a page of rows is ever drawn at once, so that filtering stays quick with any number of cases.
const ROWS_AT_ONCE = 200, DRIFTS_AT_ONCE = 10, OPEN_AT_FIRST = 5;
const WIDEST = 540, TALLEST = 220, LARGEST_CELL = 28;

const byId = (id) => document.getElementById(id);
const cases = JSON.parse(byId("cases").textContent);
const chips = [...document.querySelectorAll(".chip")];
const legend = byId("legend").content.firstElementChild;
const opened = new Set(cases.filter((item) => item.drifts).slice(0, OPEN_AT_FIRST));
let matching = [], drawn = 0;

// Strings become text nodes here, and no other code adds users' text to the page.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function searchable(item) {
  const drifts = (item.drifts ?? []).flatMap((drift) => [drift.dataSet, drift.output, drift.differs]);
  const texts = [item.name, item.status, item.message, item.warnings, item.changes, item.notes, drifts];
  return texts.flat().join("\n").toLowerCase();
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const pressed = chips.filter((chip) => chip.getAttribute("aria-pressed") === "true");
  const wanted = new Set(pressed.map((chip) => chip.dataset.status));
  matching = cases.filter((item) =>
    (!wanted.size || wanted.has(item.status) || (wanted.has("warning") && item.warnings)) &&
    words.every((word) => (item.text ??= searchable(item)).includes(word)));
  drawn = 0;
  byId("rows").replaceChildren();
  drawMore();
}

function drawMore() {
  const next = matching.slice(drawn, drawn + ROWS_AT_ONCE);
  next.forEach(drawRow);
  drawn += next.length;
  byId("more").hidden = drawn === matching.length;
  byId("shown").textContent = matching.length
    ? `Showing ${drawn.toLocaleString("en")} of ${matching.length.toLocaleString("en")}`
    : "No case matches.";
}

function drawRow(item) {
  const toggle = item.drifts || item.changes || item.stack ? element("button", "", item.name) : null;
  const row = element("tr", `case ${item.status}`,
    element("td", "status", item.status),
    element("td", "name", toggle ?? item.name),
    element("td", "message", item.message,
      (item.warnings ?? []).map((text) => element("div", "warning", text)),
      (item.notes ?? []).map((text) => element("div", "quiet", text))),
    element("td", "seconds quiet", item.seconds ? item.seconds.toFixed(2) : ""));
  byId("rows").append(row);
  if (!toggle) return;
  let details = null;
  const update = () => {
    toggle.setAttribute("aria-expanded", opened.has(item));
    if (opened.has(item)) row.after((details ??= detailsOf(item)));
    else details?.remove();
  };
  toggle.addEventListener("click", () => {
    if (!opened.delete(item)) opened.add(item);
    update();
  });
  update();
}

function detailsOf(item) {
  const drifts = item.drifts ?? [], more = element("button");
  const changes = item.changes?.map((text) => element("li", "", text));
  const panel = element("div", "panel",
    changes && element("div", "", element("h2", "", "Since it was recorded"), element("ul", "", changes)),
    more,
    drifts.some((drift) => drift.picture.length) && legend.cloneNode(true),
    item.stack && element("pre", "", item.stack));
  let count = 0;
  const drawDrifts = () => {
    more.before(...drifts.slice(count, (count += DRIFTS_AT_ONCE)).map(figureOf));
    more.textContent = `Show more outputs (${drifts.length - count} left)`;
    more.hidden = count >= drifts.length;
  };
  more.addEventListener("click", drawDrifts);
  drawDrifts();
  const cell = element("td", "", panel);
  cell.colSpan = 4;
  return element("tr", "details", cell);
}

function figureOf(drift) {
  const facts = [
    ["Shape", drift.picture.length && `[${drift.shape.join(", ")}]`],
    ["Largest absolute error", drift.absolute],
    ["Largest relative error", drift.relative],
  ].filter(([, value]) => value);
  return element("figure", "",
    element("figcaption", "",
      element("h2", "", [drift.dataSet, drift.output].filter(Boolean).join(": ")),
      element("p", "", drift.differs),
      element("dl", "", facts.flatMap(([term, value]) => [element("dt", "", term), element("dd", "", value)]))),
    drift.picture.length > 0 && pictureOf(drift));
}

// The value is a matrix: its last axis runs across and all the others down. Of n cells over `size`
// places, cell k starts at place floor(k * size / n).
function pictureOf(drift) {
  const rows = drift.picture.length, columns = drift.picture[0].length;
  const leading = drift.shape.slice(0, -1);
  const down = leading.reduce((a, b) => a * b, 1), across = drift.shape.at(-1) ?? 1;
  const cellWidth = Math.min(LARGEST_CELL, Math.floor(WIDEST / columns));
  const cellHeight = Math.min(LARGEST_CELL, Math.floor(TALLEST / rows));
  const width = columns * cellWidth, height = rows * cellHeight;
  const svg = shape("svg", { width, height, viewBox: `0 0 ${width} ${height}`, role: "img" });
  svg.setAttribute("aria-label", `Where ${drift.output} differs`);

  const paths = {};
  drift.picture.forEach((levels, y) => [...levels].forEach((level, x) => {
    (paths[level] ??= []).push(`M${x * cellWidth} ${y * cellHeight}h${cellWidth}v${cellHeight}h${-cellWidth}z`);
  }));
  for (const [level, cells] of Object.entries(paths)) {
    svg.append(shape("path", { class: `level${level}`, d: cells.join("") }));
  }
  if (drift.worstAt.length) {
    const middle = (place, size, n) => Math.ceil(((place + 1) * n) / size) - 0.5;
    const row = leading.reduce((flat, size, axis) => flat * size + drift.worstAt[axis], 0);
    const cx = middle(drift.worstAt.at(-1), across, columns) * cellWidth;
    svg.append(shape("circle", { cx, cy: middle(row, down, rows) * cellHeight, r: 5 }));
  }

  const index = (row, column) => {
    const place = drift.shape.length ? [column] : [];
    for (const size of [...leading].reverse()) {
      place.unshift(row % size);
      row = Math.floor(row / size);
    }
    return `[${place.join(", ")}]`;
  };
  const span = (fraction, size, n) => {
    const k = Math.max(0, Math.min(n - 1, Math.floor(fraction * n)));
    return [Math.floor((k * size) / n), Math.floor(((k + 1) * size) / n) - 1];
  };
  const hint = `${leading.length ? "The last axis runs across, the others down. " : ""}Point at a cell for its place.`;
  const caption = element("p", "quiet", hint);
  svg.addEventListener("pointermove", (event) => {
    const box = svg.getBoundingClientRect();
    const [top, bottom] = span((event.clientY - box.top) / box.height, down, rows);
    const [left, right] = span((event.clientX - box.left) / box.width, across, columns);
    caption.textContent = [...new Set([index(top, left), index(bottom, right)])].join(" to ");
  });
  svg.addEventListener("pointerleave", () => (caption.textContent = hint));
  return element("div", "picture", svg, caption);
}

for (const chip of chips) {
  chip.addEventListener("click", () => {
    chip.setAttribute("aria-pressed", chip.getAttribute("aria-pressed") !== "true");
    filter();
  });
}
byId("search").addEventListener("input", filter);
byId("more").addEventListener("click", drawMore);
filter();
