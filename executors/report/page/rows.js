// What both pages share: a list of rows that can be searched and opened. Text only ever enters the page as
// text nodes and attributes. Rows are made a batch at a time, so their number does not slow the page down.
"use strict";

const ROWS = 200;
const LABELS = ["new_failure", "still_failing", "only_on_node", "flaky", "fixed"];
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const cell = (text, className = "") => Object.assign(make("span", className, text), { title: text });
const mark = (text) => make("span", LABELS.includes(text) ? `mark ${text}` : "mark", text);
const searched = () => byId("search").value.toLowerCase().split(/\s+/);

function figure(value, digits = 4) {
  const rounded = Number(value.toPrecision(digits)), size = Math.abs(rounded);
  return size && (size < 1e-3 || size >= 1e7) ? rounded.toExponential() : String(rounded);
}

function duration(seconds) {
  if (seconds == null) return "";
  if (seconds < 9.95) return `${+seconds.toFixed(1)}s`;
  const s = Math.round(seconds);
  const parts = [[s / 86400, "d"], [(s / 3600) % 24, "h"], [(s / 60) % 60, "m"], [s % 60, "s"]];
  const first = parts.findIndex(([amount]) => amount >= 1);
  const largest = parts.slice(first, first + 2).filter(([amount]) => amount >= 1);
  return largest.map(([amount, unit]) => Math.floor(amount) + unit).join("");
}

// Makes a row that opens on a click. `contents` is called only then.
function openingRow(cells, contents) {
  const details = make("details", "job", make("summary", "row", ...cells));
  details.addEventListener("toggle", () => {
    details.append(contents());
    for (const log of details.querySelectorAll("pre")) log.scrollTop = log.scrollHeight;
  }, { once: true });
  return details;
}

// Each list has its `items`, the `noun` for them, a way to `draw` one, and the element to draw them `into`.
function showLists(lists, batches = 1) {
  const counts = lists.map(({ items, noun, draw, into, batch = ROWS }) => {
    if (batches === 1) byId(into).replaceChildren();
    byId(into).append(...items.slice((batches - 1) * batch, batches * batch).map(draw));
    return `${byId(into).childElementCount} of ${items.length} ${noun}`;
  });
  byId("shown").textContent = counts.join(", ");
  byId("more").hidden = lists.every(({ items, into }) => byId(into).childElementCount === items.length);
  byId("more").onclick = () => showLists(lists, batches + 1);
}

// `legend` gives the words for each class of bar, and `choose` draws the rows that the controls ask for.
function start(legend, choose) {
  byId("legend").append(...Object.entries(legend).flatMap(([look, words]) => [make("i", look), ` ${words}`]));
  byId("search").oninput = byId("order").onchange = byId("suite").onchange = () => choose();
  byId("fallback").hidden = true;
  document.querySelector("main").hidden = false;
  choose();
}
