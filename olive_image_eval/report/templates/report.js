// Sorts a table by the column whose button was pressed, worst first. The first column is text; the others are numbers.
for (const table of document.querySelectorAll("table.sortable")) {
  const headings = [...table.tHead.lastElementChild.cells];
  const body = table.tBodies[0];
  const collator = new Intl.Collator(undefined, { numeric: true });
  headings.forEach((heading, column) => {
    heading.querySelector("button").addEventListener("click", () => {
      const order = heading.getAttribute("aria-sort");
      const sign = (order ? order === "descending" : heading.dataset.order === "ascending") ? 1 : -1;
      for (const each of headings) each.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const text = (row) => row.cells[column].textContent;
      const number = (row) => (Number.isNaN(parseFloat(text(row))) ? Number.MAX_VALUE : sign * parseFloat(text(row)));
      const compare = column ? (a, b) => number(a) - number(b) : (a, b) => sign * collator.compare(text(a), text(b));
      body.append(...[...body.rows].sort(compare));
      table.closest(".scroll").scrollTop = 0;
    });
  });
}

// A class's name brings its lost pictures to the top of the gallery.
for (const link of document.querySelectorAll("a[data-class]")) {
  link.addEventListener("click", () => {
    const panel = document.getElementById("chosen");
    const list = panel.querySelector("ul");
    list.replaceChildren();
    const cards = [...document.querySelectorAll(`.cards li[data-class="${link.dataset.class}"]`)];
    list.append(...cards.map((card) => card.cloneNode(true)));
    panel.querySelector("b").textContent = `${link.textContent}: ${cards.length} of ${link.dataset.lost}`;
    panel.hidden = false;
  });
}
