// The main figures, under the banner.

import { html } from "./dom.js";
import { brief, count, size, span, sum } from "./format.js";
import { waitingLetters } from "./letters.js";

const accepted = (sample) => sum(sample.channels, "accepted");

export function figures(status, history) {
  const { sinks, channels } = status;
  const most = (measure) => sinks.reduce((a, b) => (measure(b) > measure(a) ? b : a), sinks[0]);
  const age = (sink) => status.time - (sink.oldest_waiting ?? status.time);
  const [longest, oldest] = [most((sink) => sink.waiting), most(age)];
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
    deadLetters(waitingLetters(status)),
    commits
      ? figure("Mean commit", ((seconds * 1000) / commits).toFixed(1), "ms", slowCommits(channels, commits))
      : figure("Mean commit", "–", "", "no commit yet"),
  ];
}

function deadLetters({ count: letters, bytes, isPartial }) {
  if (!letters) return figure("Dead letters", "0", "", "none to replay");
  const link = html("a", { href: "#dead-letters" }, `${size(bytes)}, see why`);
  return figure("Dead letters", letters < 100_000 ? count(letters) : brief(letters), isPartial && "or more", link, "warn");
}

function slowCommits(channels, commits) {
  const upTo = (index) => channels.reduce((total, channel) => total + channel.commit_latency[index][1], 0);
  const bounds = channels[0].commit_latency.map(([seconds]) => seconds);
  const bound = bounds.find((_, index) => upTo(index) >= commits * 0.99);
  return bound ? `99% within ${count(bound * 1000)} ms` : `over 1% above ${bounds.at(-1)} s`;
}

function figure(label, value, unit, note, tone = "") {
  const number = html("div.value", value, unit && html("small", unit));
  return html("div", { class: `panel figure ${tone}` }, html("div.label", label), number, html("div.quiet.line1", note));
}
