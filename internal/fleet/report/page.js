"use strict";
(() => {
  const search = document.getElementById("search");
  const status = document.getElementById("filtered");
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const textOf = (element) => element.textContent.toLowerCase();

  // A row of an image is searched together with the image's header, and the header alone.
  const headers = new Map(all("article").map((article) => [article, textOf(article.querySelector("header"))]));
  const rows = all("tbody tr").map((row) => ({ row, text: textOf(row), header: headers.get(row.closest("article")) || "" }));
  const boxes = all(".box").map((box) => ({ box, text: textOf(box) }));
  const groups = all("details").map((group) => ({ group, open: group.open }));

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const searching = words.length > 0;
    const fits = (...texts) => words.every((word) => texts.some((text) => text.includes(word)));
    const found = new Set();
    for (const { row, text, header } of rows) {
      row.hidden = !fits(text, header);
      if (searching && !row.hidden && !fits(header)) found.add(row.closest("details"));
    }
    const hasRows = (element) => element.querySelector("tbody tr:not([hidden])") !== null;
    for (const table of all("table")) table.hidden = searching && !hasRows(table);
    for (const { group, open } of groups) {
      group.hidden = searching && !hasRows(group);
      group.open = searching ? found.has(group) : open;
    }
    for (const [article, header] of headers) article.hidden = !fits(header) && !hasRows(article);
    for (const { box, text } of boxes) box.classList.toggle("faint", !fits(text));
    for (const section of all("section")) {
      section.hidden = searching && !hasRows(section) && !section.querySelector("article:not([hidden]), .box:not(.faint)");
    }
    status.hidden = !searching;
    status.textContent = (all("section:not([hidden])").length ? "Showing only what matches: " : "Nothing matches: ") + search.value;
  }

  search.hidden = false;
  search.addEventListener("input", filter);

  // Paper can't be unfolded.
  let folded = [];
  addEventListener("beforeprint", () => {
    folded = all("details:not([open])");
    for (const group of folded) group.open = true;
  });
  addEventListener("afterprint", () => {
    for (const group of folded) group.open = false;
  });
})();
