// The state of each part, as a tone and a few words.

import { brief, span } from "./format.js";
import { countOf } from "./history.js";

/** An answer or a round of work that takes longer than this is mentioned in the sink's state. */
const SLOW_SECONDS = 3;

/** What a sink that has not failed is waiting for, if anything. */
export function awaited(sink) {
  if (sink.unanswered_seconds > SLOW_SECONDS) return `no answer for ${span(sink.unanswered_seconds * 1000)}`;
  if (sink.busy_seconds > SLOW_SECONDS) return `busy for ${span(sink.busy_seconds * 1000)}`;
}

export function sourceState(source, history) {
  if (source.trouble) return ["bad", "failing"];
  const rate = history.rate(countOf("sources", source.name, "accepted"));
  const words = rate ? `${brief(rate)}/s` : "idle";
  if (source.attention.length) return ["warn", words];
  return [rate ? "good" : "idle", words];
}

export function sinkState(sink, history) {
  const grows = (key) => history.isGrowing(countOf("sinks", sink.name, key));
  if (sink.trouble) return ["bad", `failing for ${span(sink.trouble_seconds * 1000)}`];
  if (sink.attention.length) return ["warn", "needs attention"];
  if (awaited(sink)) return ["idle", awaited(sink)];
  if (sink.standing_by) return ["idle", "standing by"];
  if (grows("delivered")) return ["good", "flowing"];
  if (!sink.waiting) return ["idle", "caught up"];
  // Nothing has reached the destination lately, for example because a file is still filling.
  return grows("waiting") ? ["good", "collecting"] : ["idle", "waiting"];
}

function urgency(part) {
  if (part.trouble) return 2;
  return part.attention.length ? 1 : 0;
}

/** Parts of equal urgency keep their order. `partsOf` gives the parts that an item stands for. */
export function troubleFirst(items, partsOf = (item) => [item]) {
  const worst = (item) => Math.max(...partsOf(item).map(urgency));
  return [...items].sort((a, b) => worst(b) - worst(a));
}
