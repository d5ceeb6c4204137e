// Draws a run's jobs, nodes and allocations. Times are seconds since the epoch.

const MOST_BARS = 200; // on one node's timeline
const jobs = data.rows.filter((job) => !job.replaced);
const choice = { view: "jobs", states: new Set(), node: null, job: null };
const MOST_FAILED_CASES = 10; // in a job's story

// Timelines

function bar(className, from, length, title) {
  const percent = (seconds) => (100 * seconds) / (data.length || 1);
  const element = Object.assign(make("i", className), { title });
  element.style.left = `min(${percent(from - data.started)}%, 100% - 2px)`;
  element.style.width = `${percent(length)}%`;
  return element;
}

const waitBar = (a) => bar("wait", a.at, a.wait, `waited ${duration(a.wait)} on ${a.executor}`);

function runBar(a) {
  const ran = a.ran == null ? "not started" : `ran ${duration(a.ran)}`;
  return bar(a.state, a.at + a.wait, a.ran ?? 0, `${a.job.name}: ${a.reason ?? a.state}, ${ran}`);
}

// The view by job

const rank = (item) => data.states.indexOf(item.state);
const ORDERS = {
  verdict: (job) => 4 * rank(job) + 2 * job.marks.includes("allowed") - (job.attempts.length > 1),
  file: () => 0,
  start: (job) => job.attempts[0]?.at ?? Number.MAX_VALUE,
  ran: (job) => -(job.attempts.at(-1)?.ran ?? -1),
  wait: (job) => -(job.attempts.at(-1)?.wait ?? -1),
};

const sortedJobs = (chosen, key = ORDERS[byId("order").value]) => chosen.sort((a, b) => key(a) - key(b));

function jobRow(job) {
  const last = job.attempts.at(-1);
  const verdict = cell([job.reason, job.detail].filter(Boolean).join(": "), "soft");
  verdict.prepend(...job.marks.map(mark));
  verdict.append(` ${job.metrics}`);
  const cells = [
    make("span", `badge ${job.state}`, job.state),
    cell(job.name, "name"),
    verdict,
    ...[job.code ?? "", duration(last?.wait), duration(last?.ran)].map((text) => cell(text, "number")),
    cell(last?.nodes.join(", ") ?? "", "soft"),
    make("span", "track", ...job.attempts.flatMap((a) => [waitBar(a), runBar(a)])),
  ];
  return openingRow(cells, () => story(job));
}

function story(job) {
  const attempts = job.attempts.map((a, index) => {
    const section = make("section", a.state, make("h2", "", `Attempt ${index + 1}`), ...a.story.map(paragraph));
    if (a.record) section.append(make("p", "soft", `Scheduler's record${a.shared ? " of the whole allocation" : ""}: ${a.record}`));
    for (const [name, lines] of a.clues) section.append(prose(name, "soft"), make("div", "clue", lines.join("\n")));
    for (const [name, lines] of a.logs) section.append(make("p", "soft", name), make("pre", "", lines.join("\n")));
    if (a.artifacts) section.append(...artifacts(a));
    return section;
  });
  const isTold = job.attempts.at(-1)?.story.some((line) => line.includes(job.detail));
  const advice = job.advice.map((line) => prose(line));
  return make("div", "story", ...job.remarks.map(paragraph), ...failedCases(job), ...attempts, paragraph(isTold ? "" : job.detail), ...advice);
}

function size(bytes) {
  if (bytes == null) return "";
  const unit = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 3);
  return `${+(bytes / 1024 ** unit).toFixed(1)} ${["B", "kB", "MB", "GB"][unit]}`;
}

function artifacts(a) {
  const label = (file) => [Object.assign(make("a", "", file.name), { href: file.link }), " ", make("span", "soft", size(file.bytes))];
  const links = a.artifacts.filter((file) => !file.picture).map((file) => make("li", "", ...label(file)));
  if (a.unlisted) links.push(make("li", "soft", `and ${a.unlisted} more`));
  const figures = a.artifacts.filter((file) => file.picture).map((file) =>
    make("figure", "", Object.assign(make("img", ""), { src: file.picture, alt: file.name }), make("figcaption", "", ...label(file))));
  return [make("p", "soft", "artifacts"), make("ul", "artifacts", ...links), make("div", "artifacts", ...figures)];
}

const paragraph = (text) => make("p", "", text);

// Makes a paragraph in which the text between backquotes is set as code.
const prose = (text, className = "") =>
  make("p", className, ...text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? make("code", "", part) : part)));

// The view by case

const caseDetail = (each) => make("div", "clue", each.detail.join("\n") || "It gave no detail.");

function failedCases(job) {
  if (!job.cases.length) return [];
  const link = make("button", "link", "Show all of its cases");
  link.onclick = () => choose({ view: "cases", job, states: new Set() });
  const failed = job.cases.filter((each) => each.state === "failed").slice(0, MOST_FAILED_CASES);
  return [...failed.flatMap((each) => [make("p", "", ...each.marks.map(mark), each.name), caseDetail(each)]), link];
}

function caseRow(each) {
  const said = cell(each.detail[0] ?? "", "soft");
  said.prepend(...each.marks.map(mark));
  const badge = make("span", `badge ${each.state}`, each.state);
  const cells = [badge, cell(each.name, "name"), cell(each.job.name, "soft"), said, cell(duration(each.seconds), "number")];
  return openingRow(cells, () => make("div", "story", paragraph(each.name), caseDetail(each)));
}

const CASE_ORDERS = { verdict: (each) => 2 * rank(each) - (each.marks.length > 0), ran: (each) => -each.seconds };
const sortedCases = (chosen) => sortedJobs(chosen, CASE_ORDERS[byId("order").value] ?? ORDERS.file);

// The view by node

function sortedNodes(chosen) {
  const nodes = new Map();
  for (const a of chosen.flatMap((job) => job.attempts)) {
    for (const name of a.nodes) {
      if (!nodes.has(name)) nodes.set(name, { name, attempts: [], passed: 0, failed: 0, dead: 0, busy: 0 });
      const node = nodes.get(name);
      node.attempts.push(a);
      node.busy += a.ran ?? 0;
      if (a.state in node) node[a.state]++;
    }
  }
  const byName = new Intl.Collator("en", { numeric: true }).compare;
  return [...nodes.values()].sort((a, b) => b.dead - a.dead || b.failed - a.failed || byName(a.name, b.name));
}

function nodeRow(node) {
  const link = make("button", "link", node.name);
  link.onclick = () => choose({ view: "jobs", node: node.name });
  // Of too many bars the worst are kept, and they are drawn on top.
  const drawn = node.attempts.sort((a, b) => rank(b) - rank(a)).slice(-MOST_BARS);
  return make(
    "div", "row node", link,
    cell(node.attempts.length, "number"),
    ...["passed", "failed", "dead"].map((state) => cell(node[state] || "", `number count ${state}`)),
    cell(duration(node.busy), "number"),
    make("span", "track", ...drawn.map(runBar)),
  );
}

// Allocations: each node is a band as high as its CPUs, and each job a block as high as its share of them

function blocks(node) {
  const freeAt = Array(node.cpus).fill(0);
  return node.bars.flatMap(([number, state, start, length, cpus]) => {
    // The lowest CPUs that are free; or, where clocks disagree a little, those that come free first.
    const order = [...freeAt.keys()].sort((a, b) => Math.max(freeAt[a], start) - Math.max(freeAt[b], start));
    const taken = order.slice(0, cpus).sort((a, b) => a - b);
    const spans = [];
    for (const cpu of taken) {
      freeAt[cpu] = start + length;
      if (spans.at(-1)?.end === cpu) spans.at(-1).end++;
      else spans.push({ first: cpu, end: cpu + 1 });
    }
    return spans.map(({ first, end }) => {
      const block = bar(state, start, length, `${data.rows[number].name}: ${state}, ${cpus} CPUs, ${duration(length)}`);
      block.style.top = `${(100 * first) / node.cpus}%`;
      block.style.height = `${(100 * (end - first)) / node.cpus}%`;
      return block;
    });
  });
}

function allocationPanel(allocation) {
  const { requested, started, ended } = allocation;
  const rows = allocation.nodes.map((node) => {
    const wait = bar("wait", requested, started - requested, `waited ${duration(started - requested)} in the queue`);
    const held = bar("held", started, (node.died ?? ended) - started, "held, with nothing to run");
    const label = cell(node.died === null ? node.name : `${node.name} (died)`, node.died === null ? "" : "count dead");
    return make("div", "band", label, make("span", "track", wait, held, ...blocks(node)));
  });
  if (allocation.hidden) rows.push(make("p", "soft", `and ${allocation.hidden} more nodes`));
  const panel = make("details", "allocation", make("summary", "", allocation.title), ...rows);
  panel.open = data.allocations.length <= 3;
  return panel;
}

// Filters and paging

const NUMBERS = ["Code", "Wait", "Run", "Attempts", "Passed", "Failed", "Dead", "Run time"];
const VIEWS = {
  jobs: { items: sortedJobs, row: jobRow, head: ["State", "Job", "Reason", "Code", "Wait", "Run", "Nodes"] },
  cases: { items: sortedCases, row: caseRow, head: ["State", "Case", "Job", "Detail", "Run"] },
  nodes: { items: sortedNodes, row: nodeRow, head: ["Node", "Attempts", "Passed", "Failed", "Dead", "Run time"] },
};

// The filters choose among the cases in their view, and among the jobs in the others.
const candidates = () => (choice.view !== "cases" ? jobs : (choice.job?.cases ?? cases));

function chosen() {
  const words = searched();
  return candidates().filter((each) =>
    (!choice.states.size || each.kinds.some((kind) => choice.states.has(kind))) &&
    (choice.node === null || (each.job ?? each).attempts.some((a) => a.nodes.includes(choice.node))) &&
    words.every((word) => each.words.includes(word)));
}

function choose(change = {}) {
  Object.assign(choice, change);
  if ("view" in change || "job" in change) addFilters();
  for (const button of byId("views").children) button.setAttribute("aria-pressed", button.value === choice.view);
  for (const button of byId("states").children) button.setAttribute("aria-pressed", choice.states.has(button.value));
  const within = choice.job ? `in ${choice.job.name}` : choice.node !== null && `on ${choice.node}`;
  Object.assign(byId("node"), { hidden: !within, textContent: `${within} ×` });
  byId("order").hidden = choice.view === "nodes";
  byId("list").className = choice.view;
  const { items, row, head } = VIEWS[choice.view];
  const axis = make("span", "axis", cell("0"), cell("Timeline"), cell(duration(data.length)));
  byId("head").replaceChildren(...head.map((name) => cell(name, NUMBERS.includes(name) ? "number" : "")));
  if (choice.view !== "cases") byId("head").append(axis);
  showLists([{ items: items(chosen()), noun: choice.view, draw: row, into: "rows" }]);
}

function addFilters() {
  for (const id of ["states", "shares"]) byId(id).replaceChildren();
  [...data.states, ...LABELS].forEach(addFilter);
}

function addFilter(kind) {
  const count = candidates().filter((each) => each.kinds.includes(kind)).length;
  if (!count) return choice.states.delete(kind);
  const button = Object.assign(make("button", kind, `${count} ${kind}`), { value: kind });
  button.onclick = () => {
    if (!choice.states.delete(kind)) choice.states.add(kind);
    choose();
  };
  byId("states").append(button);
  if (data.states.includes(kind)) byId("shares").appendChild(make("i", kind)).style.flexGrow = count;
}

for (const job of jobs) {
  for (const a of job.attempts) a.job = job;
  const tried = job.attempts.flatMap((a) => [a.executor, a.reason, ...a.nodes]);
  job.kinds = [job.state, ...job.marks];
  job.words = [job.name, job.reason, job.detail, ...job.kinds, ...job.tags, ...tried].join(" ").toLowerCase();
  job.cases = job.cases.map(([name, state, seconds, detail, marks]) => {
    const kinds = [state, ...marks], words = [name, job.name, ...kinds, ...detail].join(" ").toLowerCase();
    return { job, name, state, seconds, detail, marks, kinds, words };
  });
}
const cases = jobs.flatMap((job) => job.cases);
byId("views").querySelector("[value=cases]").hidden = !cases.length;
addFilters();
for (const button of byId("views").children) button.onclick = () => choose({ view: button.value, node: null, job: null });
byId("node").onclick = () => choose({ node: null, job: null });
byId("search").placeholder = "Name, reason, node, tag";
byId("history").append(...data.history.map(paragraph));
byId("findings").append(...data.odd_nodes.map(paragraph));
byId("plots").append(...data.plots.map(nodePlot));
byId("views").hidden = byId("shares").hidden = false;
byId("notices").hidden = !data.notices.length;
byId("notices").firstChild.append(`Notices (${data.notices.length})`);
byId("notices").append(...data.notices.map(paragraph));
byId("allocations").append(...data.allocations.map(allocationPanel));
start({ wait: "waiting", passed: "running, coloured by verdict" }, choose);
document.querySelector(".job:has(> .row > .badge:is(.failed, .dead))")?.setAttribute("open", "");
