// Lines over time, with a legend that gives each one's latest value.

import { html, svg } from "./dom.js";
import { brief, clock, count, sum } from "./format.js";
import { countOf } from "./history.js";

const HEIGHT = 150;
const MARGIN = { left: 42, right: 6, top: 8, bottom: 20 };
/** Each of this many lines has a colour of its own. Any others are grey. */
const COLOURS = 6;

export function throughput({ sources }, history, width) {
  const lines = sources.map(({ name, trouble }) => ({ name, trouble, points: history.rates(countOf("sources", name, "accepted")) }));
  // A program that embeds the pipeline may commit without any source.
  const all = () => [{ name: "all", points: history.rates((sample) => sum(sample.channels, "accepted")) }];
  return chart("Events accepted per second", lines.length ? lines : all(), history, width);
}

export function backlog({ sinks }, history, width) {
  const line = ({ name, trouble }) => ({ name, trouble, points: history.values(countOf("sinks", name, "waiting")) });
  return chart("Events waiting for each sink", sinks.map(line), history, width);
}

function chart(label, lines, { samples }, width) {
  const end = samples.at(-1).time;
  const start = Math.min(samples[0].time, end - 60_000);
  const peak = Math.max(0, ...lines.map(peakOf));
  const step = roundUp(peak / 3);
  const [right, floor] = [width - MARGIN.right, HEIGHT - MARGIN.bottom];
  const x = (time) => (MARGIN.left + ((right - MARGIN.left) * (time - start)) / (end - start)).toFixed(1);
  const y = (value) => (floor - ((floor - MARGIN.top) * value) / (3 * step)).toFixed(1);

  const grid = [0, 1, 2, 3].map((index) => [
    svg("path.grid", { d: `M${MARGIN.left} ${y(index * step)}H${right}` }),
    svg("text", { x: MARGIN.left - 8, y: y(index * step), dy: 4, "text-anchor": "end" }, brief(index * step)),
  ]);
  const times = ["start", "middle", "end"].map((anchor, index) => {
    const time = start + ((end - start) * index) / 2;
    return svg("text", { x: x(time), y: HEIGHT - 3, "text-anchor": anchor }, clock(time));
  });
  const named = mostTelling(lines);
  const others = lines.filter((line) => !named.includes(line));
  const curve = ({ points }, colour) => {
    if (points.length < 2) return null;
    const d = `M${points.map(([time, value]) => `${x(time)} ${y(value)}`).join("L")}`;
    const area = lines.length <= 3 && svg("path.area", { d: `${d}V${floor}H${x(points[0][0])}Z` });
    return svg(`g.${colour}`, area, svg("path.line", { d }));
  };
  const curves = [others.map((line) => curve(line, "idle")), named.map((line, index) => curve(line, `series${index}`))];
  const legend = named.map(({ name, trouble, points }, index) =>
    html("li", html(`i.series${index}`), html(trouble ? "span.bad" : "span", name),
      html("b", brief(points.at(-1)?.[1] ?? 0))),
  );
  if (others.length) legend.push(html("li", html("i.idle"), html("span", `${count(others.length)} more`)));
  const frame = { viewBox: `0 0 ${width} ${HEIGHT}`, height: HEIGHT, role: "img", "aria-label": label };
  return [svg("svg", frame, grid, times, curves), html("ul.legend", legend)];
}

const peakOf = ({ points }) => Math.max(0, ...points.map(([, value]) => value));

/** Picks the lines in trouble, then the highest. Heights count in powers of two, to avoid flicker. */
function mostTelling(lines) {
  const rank = (line) => (line.trouble ? 100 : 0) + Math.floor(Math.log2(peakOf(line) + 1));
  const chosen = [...lines].sort((a, b) => rank(b) - rank(a)).slice(0, COLOURS);
  return lines.filter((line) => chosen.includes(line));
}

/** The next whole number that reads well on an axis. */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return [1, 2, 3, 4, 5, 6, 8, 10].map((factor) => factor * unit).find((round) => round >= value);
}
