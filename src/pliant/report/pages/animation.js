// Each canvas moves the cells of its section's fine template along a flow.
const MARGIN = 1.5, PERIOD_MS = 2400, SIDE = 420, PAINTED_AHEAD = 90;
const animate = document.getElementById("animate"), mesh = document.getElementById("mesh");
const painters = new Map(), visible = new Set();
animate.checked = !matchMedia("(prefers-reduced-motion: reduce)").matches;

function painter(canvas) {
  const fine = canvas.closest("section").querySelector('img[alt="Fine template"]');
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
    context.globalCompositeOperation = "lighten";
    context.beginPath();
    for (let row = 0; row < rows; row++) {
      for (let column = 0; column < columns; column++) {
        const [x, y] = middle(row, column);
        context.drawImage(fine, column * source, row * source, source, source, x - cell / 2, y - cell / 2, cell, cell);
        if (row) context.moveTo(x, y), context.lineTo(...middle(row - 1, column));
        if (column) context.moveTo(x, y), context.lineTo(...middle(row, column - 1));
      }
    }
    context.strokeStyle = "#2f81f7aa";
    if (mesh.checked) context.stroke();
  };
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
