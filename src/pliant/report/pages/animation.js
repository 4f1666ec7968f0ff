// Each canvas moves the cells of its section's fine template along a flow, or bends its mean image.
const MARGIN = 1.5, PERIOD_MS = 2400, SIDE = 420, PAINTED_AHEAD = 90;
const animate = document.getElementById("animate"), mesh = document.getElementById("mesh");
const painters = new Map(), visible = new Set();
animate.checked = !matchMedia("(prefers-reduced-motion: reduce)").matches;

function painter(canvas) {
  const section = canvas.closest("section");
  const fine = section.querySelector('img[alt="Fine template"]'), mean = section.querySelector('img[alt="Mean image"]');
  const rows = +fine.dataset.rows, columns = +fine.dataset.columns;
  const moves = canvas.dataset.moves.split(" ").map(Number);
  const source = fine.naturalWidth / columns, cell = SIDE / (Math.max(rows, columns) + 2 * MARGIN);
  canvas.width = cell * (columns + 2 * MARGIN);
  canvas.height = cell * (rows + 2 * MARGIN);
  const context = canvas.getContext("2d");
  return (wave) => {
    const amount = "swings" in canvas.dataset ? wave : (wave + 1) / 2;
    const middle = (row, column) => {
      const at = 2 * (row * columns + column);
      return [column + amount * moves[at], row + amount * moves[at + 1]].map((v) => cell * (v + MARGIN + 0.5));
    };
    context.globalCompositeOperation = "source-over";
    context.fillRect(0, 0, canvas.width, canvas.height);
    if (mean) bend(context, mean, rows, columns, middle);
    context.globalCompositeOperation = "lighten";
    context.beginPath();
    for (let row = 0; row < rows; row++) {
      for (let column = 0; column < columns; column++) {
        const [x, y] = middle(row, column);
        if (!mean) context.drawImage(fine, column * source, row * source, source, source, x - cell / 2, y - cell / 2, cell, cell);
        if (row) context.moveTo(x, y), context.lineTo(...middle(row - 1, column));
        if (column) context.moveTo(x, y), context.lineTo(...middle(row, column - 1));
      }
    }
    context.strokeStyle = "#2f81f7aa";
    if (mesh.checked) context.stroke();
  };
}

// Each tile lies between four cells' middles, and is stretched to the parallelogram that they span.
function bend(context, image, rows, columns, middle) {
  const width = image.naturalWidth / columns, height = image.naturalHeight / rows;
  for (let row = 0; row < rows - 1; row++) {
    for (let column = 0; column < columns - 1; column++) {
      const [a, b, c, d] = [[0, 0], [0, 1], [1, 0], [1, 1]].map(([y, x]) => middle(row + y, column + x));
      const across = [0, 1].map((i) => (b[i] - a[i] + d[i] - c[i]) / 2), down = [0, 1].map((i) => (c[i] - a[i] + d[i] - b[i]) / 2);
      context.setTransform(...across, ...down, ...[0, 1].map((i) => (a[i] + b[i] + c[i] + d[i]) / 4));
      // Tiles overlap, so that no seam opens, and those at the edge reach the image's.
      const left = column ? 0.6 : 1, top = row ? 0.6 : 1, x = left + 1, y = top + 1;
      context.drawImage(image, (column + 1 - left) * width, (row + 1 - top) * height, x * width, y * height, -left, -top, x, y);
    }
  }
  context.resetTransform();
}

function paintVisible() {
  const wave = animate.checked ? Math.cos((2 * Math.PI * performance.now()) / PERIOD_MS) : 1;
  for (const canvas of visible) painters.get(canvas)(wave);
}

function play() {
  if (animate.checked) paintVisible();
  requestAnimationFrame(play);
}

addEventListener("load", () => {
  const watcher = new IntersectionObserver((changes) => {
    for (const { target, isIntersecting } of changes) visible[isIntersecting ? "add" : "delete"](target);
    paintVisible();
  });
  for (const canvas of document.querySelectorAll("canvas")) {
    painters.set(canvas, painter(canvas));
    // A canvas takes memory once it is painted, and a model can have a thousand.
    if (painters.size <= PAINTED_AHEAD) painters.get(canvas)(1);
    watcher.observe(canvas);
  }
  animate.onchange = mesh.onchange = paintVisible;
  play();
});
