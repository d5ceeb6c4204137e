// Draws a grid of jobs by runs for one configuration at a time, and a plot of each metric.

const PLOTS = 48; // drawn at a time
const { states, rows: suites } = data;
let suite;

const day = (run) => run.started.slice(0, 10);

function look(job, index) {
  const state = states[job.results[index]];
  return state === "failed" && job.on_bad_nodes.includes(index) ? "bad-node" : state;
}

function described(job, index) {
  const run = suite.runs[index], time = job.milliseconds[index];
  const parts = [run.started, states[job.results[index]], time >= 0 && duration(time / 1000)];
  return [...parts, run.nodes[job.ran_on[index]], run.commit].filter(Boolean).join(" · ");
}

// `points` are pairs of a run's index and a value.
function plot(job, name, points) {
  const [left, right, top, bottom] = [58, 332, 8, 108];
  const values = points.map(([, value]) => value);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const x = (index) => left + (right - left) * (suite.runs.length > 1 ? index / (suite.runs.length - 1) : 0.5);
  const y = (value) => bottom - (bottom - top) * (high > low ? (value - low) / (high - low) : 0.5);
  const picture = shape("svg", { viewBox: "0 0 340 126", role: "img", "aria-label": `${name} of ${job.name}` });
  for (const level of new Set([low, (low + high) / 2, high])) {
    picture.append(
      shape("line", { x1: left, x2: right, y1: y(level), y2: y(level) }),
      shape("text", { x: left - 6, y: y(level) + 3, "text-anchor": "end" }, figure(level)),
    );
  }
  picture.append(
    shape("text", { x: left, y: 124 }, day(suite.runs[0])),
    shape("text", { x: right, y: 124, "text-anchor": "end" }, day(suite.runs.at(-1))),
    shape("polyline", { points: points.map(([index, value]) => `${x(index)},${y(value)}`).join(" ") }),
  );
  for (const [index, value] of points) {
    const title = shape("title", {}, `${figure(value, 10)} · ${described(job, index)}`);
    picture.append(shape("circle", { cx: x(index), cy: y(value), r: 2.8, class: look(job, index) }, title));
  }
  const latest = make("span", "soft", ` · latest ${figure(values.at(-1))}`);
  return make("figure", "", make("figcaption", "", make("b", "", job.name), ` ${name}`, latest), picture);
}

function row(job) {
  const results = [...job.results].map((letter, index) =>
    letter in states ? Object.assign(make("i", look(job, index)), { title: described(job, index) }) : make("i", ""));
  const notes = cell(job.notes, "soft");
  if (job.label) notes.prepend(mark(job.label));
  const cells = [cell(job.name, "name"), make("span", "cells", ...results), cell(duration(job.median), "number"), notes];
  return openingRow(cells, () => {
    const times = job.milliseconds.map((time, index) => [index, time / 1000]).filter(([, time]) => time >= 0);
    const all = [["run time, s", times], ...job.metrics].filter(([, points]) => points.length);
    return make("div", "plots", ...all.map(([name, points]) => plot(job, name, points)));
  });
}

function choose() {
  suite = suites[byId("suite").selectedIndex];
  const words = searched();
  const text = (job) => [job.name, job.label, job.notes, ...job.metrics.map(([name]) => name)].join(" ").toLowerCase();
  const rank = (job) => 2 * [...LABELS, ""].indexOf(job.label) + !job.notes;
  const chosen = suite.jobs.filter((job) => words.every((word) => text(job).includes(word))).sort((a, b) => rank(a) - rank(b));
  const plots = chosen.flatMap((job) => job.metrics.map(([name, points]) => [job, name, points]));
  const [first, last] = [suite.runs[0], suite.runs.at(-1)];
  byId("about").textContent = `Runs: ${suite.runs.length}, from ${first.started} to ${last.started}`;
  byId("findings").replaceChildren(...suite.findings.map((each) => make("p", each.kind, each.detail)));
  const axis = make("span", "axis", cell(day(first)), cell(day(last)));
  byId("head").replaceChildren(cell(suite.kind === "case" ? "Case" : "Job"), axis, cell("Median", "number"), cell("Notes"));
  showLists([
    { items: chosen, noun: `${suite.kind}s`, draw: row, into: "rows" },
    { items: plots, noun: "plots", draw: (each) => plot(...each), into: "plots", batch: PLOTS },
  ]);
}

byId("suite").append(...suites.map((each) => new Option(each.title)));
byId("suite").hidden = suites.length === 1;
byId("list").className = "history";
byId("search").placeholder = "Job, label, metric";
const legend = Object.fromEntries(Object.values(states).map((state) => [state, state]));
byId("fallback").hidden = true;
if (suites.length) start({ ...legend, "bad-node": "failed on a bad node" }, choose);
