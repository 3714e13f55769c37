// The sinks' counts, the recent files and the dead letters.

import { html } from "./dom.js";
import { count, counted, size, span } from "./format.js";

const FILES_MAX = 8;
const FIELDS_MAX = 3;
const OUTCOMES = [
  ["accepted", "Accepted"],
  ["delivered", "= Delivered"],
  ["waiting", "+ Waiting"],
  ["filtered", "+ Filtered"],
  ["for_others", "+ For others"],
  ["dead_letters", "+ Dead letters", "warn"],
  ["lost", "+ Lost", "bad"],
];

export function accounts({ sinks }) {
  const head = html("tr", html("th", "Sink"), OUTCOMES.map(([, title]) => html("th.number", title)),
    html("th", "Rolls"), html("th", "Rescued fields"));
  const cell = (value, tone = "") => html("td", { class: `number ${value ? tone : "quiet"}` }, count(value));
  const row = (sink) => html("tr", html("th", sink.name), OUTCOMES.map(([key, , tone]) => cell(sink[key], tone)),
    tally(sink.rolls, Infinity), tally(sink.rescued, FIELDS_MAX));
  return html("table", html("thead", head), html("tbody", sinks.map(row)));
}

function tally(counts, shownMax) {
  const entries = Object.entries(counts).sort(([, a], [, b]) => b - a);
  const tags = entries.slice(0, shownMax).map(([name, number]) => html("span.tag", `${name} × ${count(number)}`));
  const rest = entries.length - tags.length;
  return html("td.quiet", tags.length ? tags : "–", rest && `and ${count(rest)} more`);
}

export function files({ sinks, time }) {
  const all = sinks.flatMap((sink) => sink.recent_files.map((file) => ({ ...file, sink: sink.name })));
  const item = (file) => html("li",
    heading(`${counted(file.events, "event")}, ${size(file.bytes)}`, file.sink, time - file.time),
    html("p.place", file.path));
  return list(all.sort((a, b) => b.time - a.time).slice(0, FILES_MAX).map(item), "No file has been published yet.");
}

export function letters(excerpts, { time }) {
  const item = (letter) => html("li",
    heading(letter.reason, letter.sink, time - letter.received),
    html("pre", { title: `Position ${letter.position}, ${size(letter.body_bytes)}` }, letter.body));
  return list(excerpts.map(item), "There are none.");
}

const heading = (text, sink, age) =>
  html("div.head", html("span.tag", sink), html("span.text", text), html("span.quiet.age", `${span(age)} ago`));

const list = (items, otherwise) =>
  items.length ? html("ul.list", { tabindex: 0 }, items) : html("p.empty", otherwise);
