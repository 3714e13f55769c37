// Lines over time, with a legend that gives each one's latest value.

import { html, svg } from "./dom.js";
import { brief, clock, sum } from "./format.js";
import { countOf } from "./history.js";

const HEIGHT = 150;
const MARGIN = { left: 42, right: 6, top: 8, bottom: 20 };
const COLOURS = 6;

export function throughput({ sources }, history, width) {
  const lines = sources.map(({ name }) => ({ name, points: history.rates(countOf("sources", name, "accepted")) }));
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
  const peak = Math.max(0, ...lines.map(({ points }) => Math.max(0, ...points.map(([, value]) => value))));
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
  const colour = (line, index) => (line.trouble ? "bad" : `series${index % COLOURS}`);
  const curves = lines.map((line, index) => {
    if (line.points.length < 2) return null;
    const d = `M${line.points.map(([time, value]) => `${x(time)} ${y(value)}`).join("L")}`;
    const area = svg("path.area", { d: `${d}V${floor}H${x(line.points[0][0])}Z` });
    return svg(`g.${colour(line, index)}`, area, svg("path.line", { d }));
  });
  const legend = lines.map((line, index) =>
    html("li", html(`i.${colour(line, index)}`), line.name, html("b", brief(line.points.at(-1)?.[1] ?? 0))),
  );
  const frame = { viewBox: `0 0 ${width} ${HEIGHT}`, height: HEIGHT, role: "img", "aria-label": label };
  return [svg("svg", frame, grid, times, curves), html("ul.legend", legend)];
}

/** The next whole number that reads well on an axis. */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return [1, 2, 3, 4, 5, 6, 8, 10].map((factor) => factor * unit).find((round) => round >= value);
}
