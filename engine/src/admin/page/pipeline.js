// Each channel as a row: its sources, its log and its sinks, joined by wires.

import { html, svg } from "./dom.js";
import { brief, count, counted, size, span } from "./format.js";
import { countOf } from "./history.js";

export function pipeline(status, history) {
  return status.channels.map((channel) => {
    const of = (parts) => parts.filter((part) => part.channel === channel.name);
    const sources = of(status.sources).map((part) => source(part, history));
    const sinks = of(status.sinks).map((part) => sink(part, channel, status.time, history));
    const column = (title, cards) =>
      html("div.column", html("h2", title), html("div.cards", cards.length ? cards : html("p.empty", "None")));
    return html("div.row", column("Sources", sources), column("Log", [log(channel)]), column("Sinks", sinks));
  });
}

function source(part, history) {
  const accepted = countOf("sources", part.name, "accepted");
  const [tone, state] = part.trouble
    ? ["bad", "failing"]
    : history.isGrowing(accepted)
      ? ["good", `${brief(history.rate(accepted))}/s`]
      : ["idle", "idle"];
  return card("source", tone, part.name, state, [
    html("p.place", part.origin),
    facts(
      `${count(part.accepted)} accepted`,
      part.connections && counted(part.connections, "connection"),
      part.intercepted && `${count(part.intercepted)} intercepted`,
      part.dropped && html("span.warn", `${count(part.dropped)} missed`),
    ),
    part.trouble && html("p.cause", part.trouble),
  ]);
}

function log(channel) {
  const share = Math.min(100, (channel.bytes * 100) / channel.max_bytes);
  const [tone, state] = channel.trouble
    ? ["bad", channel.full ? "full" : "failed"]
    : [share > 80 ? "warn" : "plain", `${share.toFixed(0)}% full`];
  const fill = svg("rect", { width: `${channel.bytes ? Math.max(share, 1) : 0}%`, height: "100%" });
  return card("log", tone, channel.name, state, [
    svg("svg.meter", { "aria-hidden": true }, fill),
    facts(`${size(channel.bytes)} of ${size(channel.max_bytes)}`, channel.held_by && `held by ${channel.held_by}`),
    channel.unwanted && facts(`${count(channel.unwanted)} wanted by no sink`),
    channel.lost && html("p.bad", `${counted(channel.lost, "event")} lost to damage`),
    channel.trouble && html("p.cause", channel.trouble),
  ]);
}

function sink(part, channel, now, history) {
  const grows = (key) => history.isGrowing(countOf("sinks", part.name, key));
  const [tone, state] = part.trouble
    ? ["bad", `failing for ${span(part.trouble_seconds * 1000)}`]
    : grows("delivered") || grows("waiting")
      ? ["good", "flowing"]
      : ["idle", part.waiting ? "waiting" : "caught up"];
  const [error, errorTime] = part.last_error ?? [];
  return card("sink", tone, part.name, state, [
    html("p.place", part.destination),
    facts(
      `${count(part.delivered)} delivered`,
      part.waiting && `${count(part.waiting)} waiting, ${size(part.waiting_bytes)}`,
      part.oldest_waiting && `oldest ${span(now - part.oldest_waiting)}`,
    ),
    part.trouble
      ? html("p.cause", part.trouble)
      : error && html("p.quiet", `Last error, ${span(now - errorTime)} ago: ${error}`),
  ], [part.group && `group ${part.group}`, channel.held_by === part.name && "holds the log"]);
}

function card(kind, tone, name, state, body, tags = []) {
  const labels = tags.map((tag) => tag && html("span.tag", tag));
  const head = html("div.head", html("h3", name), labels, html("span.state", state));
  return html(`article.card.${kind}`, { "data-tone": tone }, head, body);
}

const facts = (...items) => html("p.facts", items.map((item) => item && html("span", item)));

/** Measures the cards, so call it once they are shown. */
export function wires(container, canvas) {
  const origin = canvas.getBoundingClientRect();
  const edge = (element, side) => {
    const box = element.getBoundingClientRect();
    return [box[side] - origin.left, box.top + box.height / 2 - origin.top];
  };
  const wire = (from, to, { dataset: { tone } }) => {
    const [[x1, y1], [x2, y2]] = [edge(from, "right"), edge(to, "left")];
    const d = `M${x1} ${y1}C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`;
    return svg("g", { "data-tone": tone }, svg("path.bed", { d }), svg("path.stream", { d }));
  };
  return [...container.children].map((row) => {
    const middle = row.querySelector(".log");
    const all = (selector) => [...row.querySelectorAll(selector)];
    return [all(".source").map((part) => wire(part, middle, part)), all(".sink").map((part) => wire(middle, part, part))];
  });
}
