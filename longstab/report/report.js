"use strict";
// Sorts, searches and pages the table of subjects. Only one page of rows is ever in the document.
(async () => {
  const ids = ["table", "tools", "search", "previous", "next", "rows", "count"];
  const [table, tools, search, previous, next, rows, count] = ids.map((id) => document.getElementById(id));
  const bytes = Uint8Array.from(atob(table.dataset.cells), (letter) => letter.charCodeAt(0));
  const columns = await new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
  const headings = [...table.querySelectorAll("th[data-kind]")];
  const kinds = headings.map((heading) => heading.dataset.kind);
  // Ids may be numbers. They come first, and the clusters' names and the status are the last columns of text.
  const searched = columns.slice(0, Math.max(kinds.lastIndexOf("text"), 0) + 1);
  const words = columns[0].map((_, row) => searched.map((cells) => cells[row]).join(" ").toLowerCase());
  const collator = new Intl.Collator("en", { numeric: true });
  const format = (number) => number.toLocaleString("en");
  let order = [...words.keys()];
  let first = 0;

  function draw(from) {
    const query = search.value.trim().toLowerCase();
    const matches = order.filter((row) => words[row].includes(query));
    // A whole id comes before the ids that only contain it.
    const exact = (row) => columns[0][row].toLowerCase() === query;
    const found = [...matches.filter(exact), ...matches.filter((row) => !exact(row))];
    first = Math.max(from, 0);
    const last = Math.min(first + Number(rows.value), found.length);
    const body = table.tBodies[0];
    body.replaceChildren();
    for (const row of found.slice(first, last)) {
      const line = body.insertRow();
      columns.forEach((cells, column) => {
        const cell = line.insertCell();
        cell.textContent = cells[row];
        cell.className = kinds[column];
        if (kinds[column] === "cluster") cell.dataset.cluster = cells[row];
      });
    }
    count.textContent = found.length
      ? `Rows ${format(first + 1)} to ${format(last)} of ${format(found.length)}${query ? " that match" : ""}`
      : "No subject matches";
    previous.disabled = first === 0;
    next.disabled = last === found.length;
  }

  function sort(column) {
    const sign = headings[column].getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const heading of headings) heading.removeAttribute("aria-sort");
    headings[column].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const cells = columns[column];
    // The collator also orders the integers that are too long for a double to tell apart.
    const compare = (a, b) => (a === b ? 0 : (kinds[column] !== "text" && a - b) || collator.compare(a, b));
    order.sort((a, b) => (cells[a] === "") - (cells[b] === "") || sign * compare(cells[a], cells[b]));
    draw(0);
  }

  headings.forEach((heading, column) => heading.addEventListener("click", () => sort(column)));
  search.addEventListener("input", () => draw(0));
  rows.addEventListener("change", () => draw(0));
  previous.addEventListener("click", () => draw(first - Number(rows.value)));
  next.addEventListener("click", () => draw(first + Number(rows.value)));
  draw(0);
  tools.hidden = false;
})();
