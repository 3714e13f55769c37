// The sinks' counts, their Iceberg tables, and the recent files.

import { html } from "./dom.js";
import { count, counted, size, span } from "./format.js";
import { troubleFirst } from "./states.js";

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
  const cell = (value, title, tone = "") =>
    html("td", { class: `number ${value ? tone : "quiet"}`, "data-label": title }, count(value));
  const row = (sink) => html("tr", { "data-key": sink.name }, html("th", sink.name),
    OUTCOMES.map(([key, title, tone]) => cell(sink[key], title, tone)),
    tally("Rolls", sink.rolls, Infinity), tally("Rescued fields", sink.rescued, FIELDS_MAX));
  return html("table", html("thead", head), html("tbody", troubleFirst(sinks).map(row)));
}

function tally(title, counts, shownMax) {
  const entries = Object.entries(counts).sort(([, a], [, b]) => b - a);
  const tags = entries.slice(0, shownMax).map(([name, number]) => html("span.tag", `${name} × ${count(number)}`));
  const rest = entries.length - tags.length;
  return html(tags.length ? "td.quiet.tally" : "td.quiet.tally.none", { "data-label": title },
    tags.length ? tags : "–", rest && `and ${count(rest)} more`);
}

export function tables({ sinks, time }) {
  const writers = sinks.filter((sink) => sink.catalog?.tables.length);
  if (!writers.length) return html("p.empty", "Nothing has been committed since the start.");
  const item = (sink, table) => html("li", { "data-key": `${sink.name} ${table.name}` },
    html("div.head", html("span.tag", { title: sink.name }, sink.name),
      html("span.total", `${counted(table.events, "event")} in ${counted(table.commits, "commit")}`,
        table.conflicts && `, after ${counted(table.conflicts, "conflict")}`),
      table.last_commit && html("span.quiet.age", `${span(time - table.last_commit)} ago`)),
    html("p.place", table.name, table.snapshot && `, at snapshot ${table.snapshot}`),
    table.notice && html("p.attention", table.notice));
  const unlisted = ({ name, catalog }) => {
    const rest = catalog.table_count - catalog.tables.length;
    return rest && html("li.quiet", `and ${counted(rest, "more table")} of the sink ${name}`);
  };
  return html("ul.list", { tabindex: 0 },
    writers.map((sink) => [sink.catalog.tables.map((table) => item(sink, table)), unlisted(sink)]));
}

export function files({ sinks, time }) {
  const all = sinks.flatMap((sink) => sink.recent_files.map((file) => ({ ...file, sink: sink.name })));
  const item = (file) => html("li", { "data-key": file.sink + file.path },
    html("div.head", html("span.tag", { title: file.sink }, file.sink),
      html("span.total", `${counted(file.events, "event")}, ${size(file.bytes)}`),
      html("span.quiet.age", `${span(time - file.time)} ago`)),
    html("p.place", file.path));
  if (!all.length) return html("p.empty", "No file has been published since the start.");
  return html("ul.list", { tabindex: 0 }, all.sort((a, b) => b.time - a.time).slice(0, FILES_MAX).map(item));
}
