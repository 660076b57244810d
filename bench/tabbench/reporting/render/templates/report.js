const collator = new Intl.Collator(undefined, { numeric: true });

function compareCells(a, b, direction) {
  if (!("value" in a.dataset)) return direction * collator.compare(a.textContent, b.textContent);
  const [x, y] = [Number(a.dataset.value), Number(b.dataset.value)];
  // Blanks stay last in both directions.
  return isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) : direction * (x - y);
}

for (const heading of document.querySelectorAll(".sortable thead th")) {
  heading.addEventListener("click", () => {
    const direction = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = direction > 0 ? "ascending" : "descending";
    const body = heading.closest("table").tBodies[0];
    const cell = (row) => row.cells[heading.cellIndex];
    body.append(...[...body.rows].sort((a, b) => compareCells(cell(a), cell(b), direction)));
  });
}

document.querySelector("#datasets input")?.addEventListener("input", (event) => {
  const wanted = event.target.value.trim().toLowerCase();
  for (const row of document.querySelectorAll("#datasets tbody tr")) {
    row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
  }
});
