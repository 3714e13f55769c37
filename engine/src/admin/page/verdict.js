// The banner: which of the three states of health the agent is in, and why.

import { html } from "./dom.js";
import { count, counted, span, sum } from "./format.js";
import { awaited } from "./states.js";

/** More details would push everything else off the screen. The cards show the rest. */
const DETAILS_MAX = 4;

/** `tone` is good, idle, warn or bad. A detail is a text, or a list of texts and elements. */
export function banner({ tone, title, details }) {
  const lines = details.filter(Boolean).map((detail) => html("p", detail));
  return html(`div.verdict.${tone}`, html("span.lamp"), html("div", html("h1", { role: "status" }, title), lines));
}

export function judge(status, history) {
  if (status.problems.length) {
    return { tone: "bad", title: headline(status), details: capped([...problems(status), ...attention(status)]) };
  }
  if (!status.ready) {
    return { tone: "warn", title: "Stopping", details: ["The sinks are publishing what is open."] };
  }
  if (status.attention.length) return { tone: "warn", title: "Needs attention", details: capped(attention(status)) };

  const slow = status.sinks.filter(awaited);
  if (slow.length) {
    const title = `Waiting for ${slow.length > 1 ? counted(slow.length, "sink") : `the sink “${slow[0].name}”`}`;
    return { tone: "idle", title, details: ["Nothing has failed yet, and what waits is safe in the log."] };
  }
  const accepted = (sample) => sum(sample.channels, "accepted");
  if (history.isGrowing(accepted) || history.isGrowing((sample) => sum(sample.sinks, "delivered"))) {
    return { tone: "good", title: "Data is flowing", details: ["No source, log or sink has a problem."] };
  }
  const rest = sum(status.sinks, "waiting") ? "What waits is safe in the log." : "Nothing waits in the log.";
  const grewAt = history.grewAt(accepted);
  const lull = grewAt ? `The last event arrived ${span(status.time - grewAt)} ago.` : "No events are arriving.";
  return { tone: "idle", title: "Healthy, and idle", details: [`${lull} ${rest}`] };
}

function headline(status) {
  const failing = (kind) => status[kind].filter((part) => part.trouble);
  const [sinks, sources] = [failing("sinks"), failing("sources")];
  const named = (noun, parts) => (parts.length > 1 ? counted(parts.length, noun) : `The ${noun} “${parts[0].name}”`);
  if (failing("channels").length) return "Senders are held up";
  if (!sinks.length) return `${named("source", sources)} cannot read`;
  if (sinks.every((sink) => sink.waiting_dead_letters.is_out_of_room)) return "There is no room for dead letters";
  return `${named("sink", sinks)} cannot deliver`;
}

const partsOf = (status) =>
  ["channel", "source", "sink"].flatMap((noun) => status[`${noun}s`].map((part) => ({ noun, part })));

function problems(status) {
  const causes = [];
  for (const { noun, part } of partsOf(status)) {
    if (!part.trouble) continue;
    const place = `${noun} ${part.name}: `;
    const sentence = status.problems.find((problem) => problem.startsWith(place + part.trouble));
    // Paths and addresses differ from sink to sink, so compare only the cause, which comes after them.
    const cause = part.trouble.split(": ").at(-1).replace(part.destination ?? part.origin ?? "", "");
    causes.push({ noun, name: part.name, text: sentence?.slice(place.length) ?? part.trouble, cause });
  }
  return grouped(causes);
}

function attention(status) {
  const causes = [];
  for (const { noun, part } of partsOf(status)) {
    for (const text of part.attention) causes.push({ noun, name: part.name, text, cause: text });
  }
  const reload = status.reload_failure && [
    html("b", "The latest reload failed, so the old configuration still runs"),
    `: ${status.reload_failure}`,
  ];
  return [reload, ...grouped(causes)].filter(Boolean);
}

/** One paragraph for all parts whose causes differ only in their numbers. */
function grouped(causes) {
  const groups = new Map();
  for (const entry of causes) {
    const key = entry.noun + entry.cause.replace(/`[^`]*`|\d[\d,.]*/g, (word) => (word[0] === "`" ? word : ""));
    groups.set(key, [...(groups.get(key) ?? []), entry]);
  }
  return [...groups.values()].map((like) => {
    const { noun, name, text } = like[0];
    const who = like.length > 1 ? `${counted(like.length, noun)}, such as ${name}` : `${noun} ${name}`;
    return [html("b", who), `: ${text}`];
  });
}

function capped(details) {
  if (details.length <= DETAILS_MAX) return details;
  return [...details.slice(0, DETAILS_MAX - 1), `And ${count(details.length - DETAILS_MAX + 1)} more, on the cards below.`];
}
