// Plots a metric over the nodes of a check, or over the cells that `spread` compares.

const MOST_LABELS = 8; // of odd points, in one plot

function median(values) {
  const sorted = [...values].sort((a, b) => a - b), half = sorted.length >> 1;
  return sorted.length % 2 ? sorted[half] : (sorted[half - 1] + sorted[half]) / 2;
}

// `points` are triples of a label, a value or null, and a state.
function nodePlot({ job, metric, unit, spread, points }) {
  const [left, right, top, bottom] = [58, 432, 14, 128];
  const byName = new Intl.Collator("en", { numeric: true }).compare;
  points.sort(([a], [b]) => byName(a, b));
  const values = points.map(([, value]) => value).filter((value) => value !== null).sort((a, b) => a - b);
  const middle = median(values), margin = Math.abs((middle * (spread ?? 0)) / 100);
  const [low, high] = [Math.min(values[0], middle - margin), Math.max(values.at(-1), middle + margin)];
  const x = (index) => left + ((right - left) * (index + 0.5)) / points.length;
  const y = (value) => bottom - (bottom - top) * (high > low ? (value - low) / (high - low) : 0.5);
  const picture = shape("svg", { viewBox: "0 0 440 156", role: "img", "aria-label": `${metric} of ${job}, by node` });
  const text = (words, across, down, anchor, look = "") =>
    picture.append(shape("text", { x: across, y: down, "text-anchor": anchor, class: look }, words));
  if (margin) {
    const height = y(middle - margin) - y(middle + margin);
    picture.append(shape("rect", { x: left, width: right - left, y: y(middle + margin), height, class: "allowed" }));
  }
  for (const level of new Set([middle, ...[low, high].filter((each) => Math.abs(y(each) - y(middle)) > 11)])) {
    picture.append(shape("line", { x1: left, x2: right, y1: y(level), y2: y(level) }));
    text(figure(level), left - 6, y(level) + 3, "end");
  }
  if (points.length <= 8 && points.every(([label]) => label.length * points.length < 64)) {
    points.forEach(([label], index) => text(label, x(index), 154, "middle"));
  } else {
    text(points[0][0], left, 154, "start");
    text(points.at(-1)[0], right, 154, "end");
  }
  // The odd ones are drawn last, and so on top. One with no figure stands below the axis.
  const isOdd = ([, , state]) => state !== "passed";
  const placed = points.map((point, index) => [...point, x(index), point[1] === null ? bottom + 11 : y(point[1])]);
  const odd = placed.filter(isOdd).sort((a, b) => Math.abs((b[1] ?? middle) - middle) - Math.abs((a[1] ?? middle) - middle));
  for (const point of [...placed.filter((each) => !isOdd(each)), ...odd]) {
    const [label, value, state, cx, cy] = point;
    const title = shape("title", {}, `${label}: ${value === null ? "no figure" : figure(value, 10)}, ${state}`);
    picture.append(shape("circle", { cx, cy, r: isOdd(point) || points.length < 100 ? 3 : 1.4, class: state }, title));
  }
  const labelled = [];
  for (const [name, value, state, cx, cy] of odd.slice(0, MOST_LABELS)) {
    const label = value === null ? `${name} (${state})` : name;
    if (labelled.some(([a, b]) => Math.abs(a - cx) < 7 * label.length + 8 && Math.abs(b - cy) < 10)) continue;
    labelled.push([cx, cy]);
    const isRight = cx > (left + right) / 2;
    text(label, cx + (isRight ? -6 : 6), cy + 3, isRight ? "end" : "start", `odd ${state}`);
  }
  const about = ` · median ${figure(middle)}${unit && ` ${unit}`}${spread === null ? "" : ` ± ${spread}%`}`;
  return make("figure", "by-node", make("figcaption", "", make("b", "", job), ` ${metric}`, make("span", "soft", about)), picture);
}
