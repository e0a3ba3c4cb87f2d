// The picture of where an output differs.

const WIDEST = 540, TALLEST = 220, LARGEST_CELL = 28;

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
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
