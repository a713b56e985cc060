"use strict";

const selects = [...document.querySelectorAll("nav select")];

function showChosen() {
  for (const element of document.querySelectorAll("[data-variant]")) {
    element.hidden = selects.some(({ name, value }) => name in element.dataset && element.dataset[name] !== value);
  }
}

// The first click puts the best first. Cells with no complete score stay last in either direction.
function sortBy(heading) {
  const table = heading.closest("table");
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const names = new Intl.Collator(undefined, { numeric: true });
  const rows = [...table.tBodies[0].rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, name: cell.textContent, order: Number(cell.dataset.order) };
  });
  rows.sort((a, b) =>
    heading.cellIndex === 0
      ? sign * names.compare(a.name, b.name)
      : isNaN(a.order) - isNaN(b.order) || sign * (a.order - b.order) || 0,
  );
  table.querySelector("[aria-sort]").removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  for (const { row } of rows) table.tBodies[0].append(row);
}

for (const select of selects) select.addEventListener("change", showChosen);
document.addEventListener("click", ({ target }) => {
  const heading = target.closest(".board thead th");
  if (heading) sortBy(heading);
});
window.addEventListener("pageshow", showChosen);
