// Sort the ranking by a heading, and the other way on a second click. Empty cells stay last.
const table = document.querySelector("table.sortable");
const headings = [...table.tHead.rows[0].cells];
const ranked = [...table.tBodies[0].rows];

function valueOf(cell) {
  return cell.dataset.value ?? cell.textContent.trim();
}

function compare(a, b) {
  return Number.isNaN(a - b) ? a.localeCompare(b, "en", { numeric: true }) : a - b;
}

headings[0].setAttribute("aria-sort", "ascending");
headings.forEach((heading, column) => {
  heading.addEventListener("click", () => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const rows = [...ranked].sort((first, second) => {
      const [a, b] = [first, second].map((row) => valueOf(row.cells[column]));
      return (a === "") - (b === "") || sign * compare(a, b);
    });
    table.tBodies[0].append(...rows);
  });
});

// Copy the launch script. Where the browser has no clipboard for this page, select it instead.
for (const button of document.querySelectorAll("button.copy")) {
  button.addEventListener("click", async () => {
    const source = document.getElementById(button.dataset.source);
    try {
      await navigator.clipboard.writeText(source.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(source);
      button.textContent = "Selected: press Ctrl-C";
    }
  });
}
