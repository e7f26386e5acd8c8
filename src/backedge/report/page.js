"use strict";

const { rows, views } = JSON.parse(document.getElementById("data").textContent);
const [chooser, source, stages, ir, assembly] = ["view", "source", "stages", "ir", "assembly"].map(
  (id) => document.getElementById(id),
);
let selection = {}; // A place in the source, and perhaps one value from there.

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function rowElement(number) {
  const [text, place, value] = rows[number];
  const row = element("div", text.startsWith(" ") ? "row" : "row label");
  row.classList.toggle("floating", / = (state|recipe)\b/.test(text));
  if (place) row.dataset.place = place;
  if (value) row.dataset.value = value;
  text.split(/(%\d+)/).forEach((piece, index) => {
    const token = index % 2 ? element("span", "value", piece) : piece;
    if (index % 2) token.dataset.value = piece;
    row.append(token);
  });
  return row;
}

function fill(pane, numbers, before) {
  const listing = document.createDocumentFragment();
  for (const number of numbers) {
    const row = listing.appendChild(rowElement(number));
    if (before && !before.has(number)) row.classList.add("changed");
  }
  pane.replaceChildren(numbers.length ? listing : element("p", "", "Nothing was compiled."));
}

function showStage(view, index) {
  const before = index > 0 ? new Set(view.stages[index - 1].rows) : null;
  fill(ir, view.stages[index]?.rows ?? [], before);
  [...stages.children].forEach((button, at) => button.setAttribute("aria-current", at === index));
  mark([ir]);
}

function showView(view) {
  selection = {};
  source.querySelectorAll(".backedge-report").forEach((report, index) => {
    report.hidden = index !== view.report;
  });
  stages.replaceChildren(
    ...view.stages.map((stage, index) => {
      const button = element("button", "", stage.name);
      button.append(element("small", "", stage.changes || ""));
      button.onclick = () => showStage(view, index);
      return button;
    }),
  );
  fill(assembly, view.assembly);
  showStage(view, view.stages.length - 1);
}

// Scroll to where marked rows are densest, which for a line in a loop is usually the loop.
// An instruction on wide vectors counts for the several that it stands for.
function reveal(pane) {
  const marked = [...pane.querySelectorAll(".row.marked, .be-line.marked")]
    .filter((row) => row.offsetParent)
    .map((row) => ({ top: row.offsetTop, weight: /%[yz]mm/.test(row.textContent) ? 8 : 1 }));
  const reach = pane.clientHeight / 2;
  const crowds = marked.map(({ top }) =>
    marked.reduce((sum, row) => sum + (row.top >= top && row.top < top + reach) * row.weight, 0),
  );
  const top = marked[crowds.indexOf(Math.max(...crowds))]?.top;
  if (top < pane.scrollTop || top > pane.scrollTop + reach * 1.5) pane.scrollTop = top - reach / 2;
}

function mark(panesToScroll) {
  for (const node of document.querySelectorAll("[data-place], [data-value]")) {
    const byValue = selection.value && !source.contains(node);
    const key = byValue ? "value" : "place";
    node.classList.toggle("marked", !!selection[key] && node.dataset[key] === selection[key]);
  }
  for (const pane of [ir, assembly]) {
    const count = pane.querySelectorAll(".row.marked").length;
    const any = selection.place || selection.value;
    document.getElementById(`${pane.id}-count`).textContent = any ? `${count} marked` : "";
  }
  panesToScroll.forEach(reveal);
}

document.querySelector("main").addEventListener("click", ({ target }) => {
  const node = target.closest(".value, [data-place]");
  if (!node || !getSelection().isCollapsed) return;
  const value = node.matches(".value") ? node.dataset.value : undefined;
  const { place } = (value ? ir.querySelector(`.row[data-value="${value}"]`) ?? node : node).dataset;
  selection = value === selection.value && place === selection.place ? {} : { place, value };
  mark([source, ir, assembly].filter((pane) => !pane.contains(node)));
});

document.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  selection = {};
  mark([]);
});

chooser.append(...views.map((view) => new Option(view.label)));
chooser.hidden = !views.length;
chooser.onchange = () => showView(views[chooser.selectedIndex]);
if (views.length) {
  chooser.selectedIndex = Math.max(0, views.findIndex((view) => view.stages.length));
  chooser.onchange();
}
