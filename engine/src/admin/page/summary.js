// The top of the page: whether data is flowing, why not, and the main figures.

import { html } from "./dom.js";
import { brief, count, counted, size, span, sum } from "./format.js";

const accepted = (sample) => sum(sample.channels, "accepted");
const delivered = (sample) => sum(sample.sinks, "delivered");

/** `tone` is good, idle, warn or bad. */
export function banner({ tone, title, details }) {
  const lines = details.map((detail) => html("p", detail));
  return html(`div.verdict.${tone}`, html("span.lamp"), html("div", html("h1", { role: "status" }, title), lines));
}

export function judge(status, history) {
  const { problems } = status;
  if (problems.length) return { tone: "bad", title: headline(status), details: problems };
  if (!status.ready) {
    return { tone: "warn", title: "Stopping", details: ["The sinks are publishing what is open."] };
  }
  if (history.isGrowing(accepted) || history.isGrowing(delivered)) {
    return { tone: "good", title: "Data is flowing", details: ["No source, log or sink has a problem."] };
  }
  const rest = sum(status.sinks, "waiting") ? "What waits is safe in the log." : "Nothing waits in the log.";
  const grewAt = history.grewAt(accepted);
  const lull = grewAt ? `The last event arrived ${span(status.time - grewAt)} ago.` : "No events are arriving.";
  return { tone: "idle", title: "Healthy, and idle", details: [`${lull} ${rest}`] };
}

function headline(status) {
  const failing = (kind) => status[kind].filter((part) => part.trouble).map((part) => part.name);
  const [sinks, sources] = [failing("sinks"), failing("sources")];
  const named = (noun, names) => (names.length > 1 ? `${names.length} ${noun}s` : `The ${noun} “${names[0]}”`);
  if (failing("channels").length) return "Senders are held up";
  return sinks.length ? `${named("sink", sinks)} cannot deliver` : `${named("source", sources)} cannot read`;
}

export function figures(status, history) {
  const { sinks, channels } = status;
  const most = (measure) => sinks.reduce((a, b) => (measure(b) > measure(a) ? b : a), sinks[0]);
  const age = (sink) => status.time - (sink.oldest_waiting ?? status.time);
  const [longest, oldest] = [most((sink) => sink.waiting), most(age)];
  const [letters, files] = [sum(sinks, "dead_letters"), sum(sinks, "dead_letter_file_count")];
  const [commits, seconds] = [sum(channels, "commits"), sum(channels, "commit_seconds")];
  const alarm = (sink) => (sink.trouble ? "bad" : "");
  return [
    figure("Accepted", brief(history.rate(accepted)), "/s", `${count(accepted(status))} in all`),
    longest?.waiting
      ? figure("Longest backlog", brief(longest.waiting), "", `${size(longest.waiting_bytes)} for ${longest.name}`, alarm(longest))
      : figure("Longest backlog", "0", "", "all caught up"),
    oldest?.oldest_waiting
      ? figure("Oldest waiting", span(age(oldest)), "", `for ${oldest.name}`, alarm(oldest))
      : figure("Oldest waiting", "–", "", "nothing waits"),
    figure("Dead letters", brief(letters), "", files ? `${counted(files, "file")} to replay` : "none to replay", files ? "warn" : ""),
    commits
      ? figure("Mean commit", ((seconds * 1000) / commits).toFixed(1), "ms", slowCommits(channels, commits))
      : figure("Mean commit", "–", "", "no commit yet"),
  ];
}

function slowCommits(channels, commits) {
  const upTo = (index) => channels.reduce((total, channel) => total + channel.commit_latency[index][1], 0);
  const bounds = channels[0].commit_latency.map(([seconds]) => seconds);
  const bound = bounds.find((_, index) => upTo(index) >= commits * 0.99);
  return bound ? `99% within ${count(bound * 1000)} ms` : `over 1% above ${bounds.at(-1)} s`;
}

function figure(label, value, unit, note, tone = "") {
  const number = html("div.value", value, unit && html("small", unit));
  return html("div", { class: `panel figure ${tone}` }, html("div.label", label), number, html("div.quiet", note));
}
