// Each channel as a row: its sources, its log and its sinks, joined by wires.

import { html, svg } from "./dom.js";
import { brief, count, counted, size, span } from "./format.js";
import { sinkState, sourceState, troubleFirst } from "./states.js";

/** How far below a card's top its wire ends, in pixels. */
const WIRE_DEPTH = 40;

export function pipeline(status, history) {
  const of = (channel, parts) => parts.filter((part) => part.channel === channel.name);
  const withParts = (channel) => [channel, ...of(channel, status.sources), ...of(channel, status.sinks)];
  const column = (title, cards) =>
    html("div.column", html("h2", title), html("div.cards", cards.length ? cards : html("p.empty", "None")));
  return troubleFirst(status.channels, withParts).map((channel) => {
    const sources = troubleFirst(of(channel, status.sources)).map((part) => source(part, history));
    const sinks = troubleFirst(of(channel, status.sinks)).map((part) => sink(part, channel, status, history));
    return html("div.row", { "data-key": channel.name },
      column("Sources", sources), column("Log", [log(channel)]), column("Sinks", sinks));
  });
}

function source(part, history) {
  const hasLag = part.lag !== null;
  return card("source", part, sourceState(part, history), [
    html("p.place", part.origin),
    facts([
      `${count(part.accepted)} accepted`,
      hasLag ? `${counted(part.lag, "record")} behind` : part.connections && counted(part.connections, "connection"),
    ]),
    (part.intercepted || part.dropped || part.unparsed) && facts([
      part.intercepted && `${count(part.intercepted)} intercepted`,
      part.dropped && `${count(part.dropped)} missed`,
      part.unparsed && `${count(part.unparsed)} unparsed`,
    ]),
  ]);
}

function log(channel) {
  const share = Math.min(100, (channel.bytes * 100) / channel.max_bytes);
  let state = [share > 80 || channel.attention.length ? "warn" : "plain", `${share.toFixed(0)}% full`];
  if (channel.trouble) state = ["bad", channel.full ? "full" : "failed"];
  const fill = svg("rect", { width: `${channel.bytes ? Math.max(share, 1) : 0}%`, height: "100%" });
  return card("log", channel, state, [
    svg("svg.meter", { "aria-hidden": true }, fill),
    html("div",
      facts([`${size(channel.bytes)} of ${size(channel.max_bytes)}`]),
      facts([channel.held_by ? `held by ${channel.held_by}` : "no sink holds it"]),
      channel.unwanted && facts([`${count(channel.unwanted)} wanted by no sink`])),
    channel.lost && html("p.bad", `${counted(channel.lost, "event")} lost to damage`),
  ]);
}

function sink(part, channel, status, history) {
  const [error, errorTime] = part.last_error ?? [];
  const tidy = (number) => (number < 1_000_000 ? count(number) : brief(number));
  return card("sink", part, sinkState(part, history), [
    html("p.place", part.destination),
    facts([
      `${tidy(part.delivered)} delivered`,
      part.waiting ? `${tidy(part.waiting)} waiting, ${size(part.waiting_bytes)}` : "0 waiting",
    ], [
      part.oldest_waiting && `oldest ${span(status.time - part.oldest_waiting)}`,
      channel.held_by === part.name && html("span.tag", "holds the log"),
    ]),
    part.group && html("p.group", placeInGroup(part, status)),
    error && !part.trouble && [
      html("p.quiet.line1", `Last error, ${span(status.time - errorTime)} ago:`),
      html("p.quiet.text", error),
    ],
  ]);
}

function placeInGroup(part, { sinks }) {
  const healthy = sinks.filter((sink) => sink.group === part.group && !sink.trouble);
  const active = healthy.filter((sink) => !sink.standing_by);
  const delivering = active.length ? active : healthy;
  if (delivering.includes(part)) return `It delivers for the group ${part.group} now.`;
  if (!delivering.length) return `No sink delivers for the group ${part.group} now.`;
  return `The group ${part.group} now delivers through ${delivering.map((sink) => sink.name).join(" and ")}.`;
}

function card(kind, part, [tone, state], body) {
  return html(`article.card.${kind}`, { "data-tone": tone, "data-key": part.name },
    html("div.head", html("h3", part.name), html("span.slot", html("span.state", state))),
    body,
    part.trouble && html("p.cause", part.trouble),
    part.attention.map((cause) => html("p.attention", withLink(cause))));
}

/** Dead letters have a panel of their own, so a card gives only their number. */
function withLink(cause) {
  const number = cause.match(/^[a-z \d,]+ dead letters? waits?/)?.[0];
  return number ? html("a", { href: "#dead-letters" }, number) : cause;
}

/** Each list is one line that never wraps, so a card keeps its height while its numbers change. */
const facts = (...lines) =>
  html("div.facts", lines.map((items) => html("p.line1", items.map((item) => item && html("span", item)))));

/** Measures the cards, so call it once they are shown. */
export function wires(container, canvas) {
  const origin = canvas.getBoundingClientRect();
  const edge = (element, side) => {
    const box = element.getBoundingClientRect();
    return [box[side] - origin.left, box.top + Math.min(box.height / 2, WIRE_DEPTH) - origin.top];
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
