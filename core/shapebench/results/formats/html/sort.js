// A click on a header sorts its table. Cells without a number come last either way.
for (const header of document.querySelectorAll("th")) {
  header.addEventListener("click", () => {
    const table = header.closest("table");
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    const text = (row) => row.cells[header.cellIndex].textContent.trim();
    // The baseline of a speed column is 1x, and a cell such as 113→436 counts by its end.
    const number = (row) =>
      /^(yours|base)$/.test(text(row)) ? 1 : parseFloat(text(row).split("→").pop());
    const order = (a, b) =>
      isNaN(number(a)) - isNaN(number(b)) ||
      sign * (number(a) - number(b) || text(a).localeCompare(text(b), "en", { numeric: true }));
    for (const other of table.querySelectorAll("th")) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    table.tBodies[0].append(...[...table.tBodies[0].rows].sort(order));
  });
}
