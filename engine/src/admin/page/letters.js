// The dead letters that wait: their reasons, their folders, and what to do about them.

import { html } from "./dom.js";
import { count, counted, size, span } from "./format.js";

const REASONS_MAX = 10;
const FOLDERS_MAX = 3;
const ACTIONS = [
  ["list", "See them all"],
  ["replay", "Replay them, once the cause is fixed"],
  ["discard", "Or discard them for good"],
];

/** The totals over all sinks. */
export function waitingLetters({ sinks }) {
  const totals = { count: 0, bytes: 0, isPartial: false };
  for (const { waiting_dead_letters: letters } of sinks) {
    totals.count += letters.count;
    totals.bytes += letters.bytes;
    totals.isPartial ||= letters.is_count_partial;
  }
  return totals;
}

export const command = (words, status) => html("code", `logweir ${words} ${status?.config_arguments ?? "CONFIG"}`);

export function letters(status) {
  const sinks = status.sinks.filter((sink) => sink.waiting_dead_letters.count);
  if (!sinks.length) return html("p.empty", "There are none.");
  const reasons = merged(sinks).slice(0, REASONS_MAX);
  const others = waitingLetters(status).count - reasons.reduce((total, reason) => total + reason.count, 0);
  return [
    html("ul.list", { tabindex: 0 }, reasons.map((reason) => item(reason, status.time)),
      others > 0 && html("li.quiet", `And ${count(others)} more, with other reasons or not read yet.`)),
    html("dl.steps",
      html("dt", "They are in"), folders(sinks).map((folder) => html("dd.place", folder)),
      ACTIONS.map(([action, label]) => [html("dt", label), html("dd", command(`dead-letters ${action}`, status))])),
  ];
}

/** Sinks that refuse events for the same reason share one entry. The commonest comes first. */
function merged(sinks) {
  const reasons = new Map();
  for (const sink of sinks) {
    for (const { pattern, count, example } of sink.waiting_dead_letters.reasons) {
      const reason = reasons.get(pattern) ?? { pattern, example, count: 0, sinks: [] };
      reason.count += count;
      reason.sinks.push(sink.name);
      reasons.set(pattern, reason);
    }
  }
  return [...reasons.values()].sort((a, b) => b.count - a.count);
}

function item({ pattern, example, count: letters, sinks }, now) {
  const who = sinks.length > 1 ? counted(sinks.length, "sink") : sinks[0];
  return html("li", { "data-key": pattern },
    html("div.head", html("b.total", counted(letters, "letter")), html("span.tag", { title: sinks.join("\n") }, who),
      html("span.quiet.age", `${span(now - example.received)} ago`)),
    html("p.text", example.reason),
    html("pre", { title: `Position ${example.position}, ${size(example.body_bytes)}` }, example.body));
}

/** Each sink has its own folder. If there are many, their parent folder is shown instead. */
function folders(sinks) {
  const own = sinks.map((sink) => sink.waiting_dead_letters.folder);
  if (own.length <= FOLDERS_MAX) return own;
  return [...new Set(own.map((folder) => folder.slice(0, folder.lastIndexOf("/") + 1)))];
}
