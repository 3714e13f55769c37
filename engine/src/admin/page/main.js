// Asks the agent for its status every second, and shows it or says why it cannot.

import { backlog, throughput } from "./charts.js";
import { byId, show } from "./dom.js";
import { clock, span } from "./format.js";
import { History } from "./history.js";
import { accounts, files, letters } from "./lists.js";
import { pipeline, wires } from "./pipeline.js";
import { banner, figures, judge } from "./summary.js";

const POLL_MILLIS = 1000;
const PATIENCE_MILLIS = 7000;
const main = document.querySelector("main");

let status, history, answeredAt;
let dead = { files: null, excerpts: [] };

class Refusal extends Error {
  constructor(code, text) {
    super(text);
    this.code = code;
  }
}

async function get(path) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const answer = await fetch(path, { headers, signal: AbortSignal.timeout(PATIENCE_MILLIS) });
  if (!answer.ok) throw new Refusal(answer.status, await answer.text());
  return answer.json();
}

async function refresh() {
  const latest = await get("status");
  // After a restart the counts begin again, and after a pause the agent knows what we missed.
  if (latest.started !== status?.started || latest.time - status.time > 5 * POLL_MILLIS) {
    history = new History(await get("history"));
  }
  const files = JSON.stringify(latest.sinks.map((sink) => [sink.name, sink.dead_letter_files]));
  if (files !== dead.files) dead = { files, excerpts: await get("dead-letters") };
  history.add(latest);
  [status, answeredAt] = [latest, Date.now()];
}

function announce(verdict) {
  show(byId("verdict"), banner(verdict));
  document.title = `${verdict.title} · logweir`;
}

function draw() {
  if (main.hidden) return;
  show(byId("about"), `${status.version} · ${location.host} · up ${span(status.time - status.started)}`);
  show(byId("figures"), figures(status, history));
  show(byId("pipeline"), pipeline(status, history));
  show(byId("accounts"), accounts(status));
  show(byId("files"), files(status));
  show(byId("letters"), letters(dead.excerpts, status));
  for (const [id, chart] of Object.entries({ throughput, backlog })) {
    show(byId(id), chart(status, history, byId(id).clientWidth));
  }
  show(byId("wires"), wires(byId("pipeline"), byId("wires")));
}

function explain(failure) {
  if (failure.code === 401) {
    const title = sessionStorage.getItem("token") ? "That token is not right" : "This agent needs its token";
    return { tone: "warn", title, details: ["Enter the value of “token” under [admin] in its configuration. This tab keeps it until you close it."] };
  }
  if (failure.code === 403) return { tone: "warn", title: "Not shown at this address", details: [failure.message] };
  const since = answeredAt && `Below is its last answer, from ${clock(answeredAt)}, ${span(Date.now() - answeredAt)} ago.`;
  const cause = failure.code ? failure.message : "It may have stopped. Run “logweir status” on its machine to see what its logs hold.";
  return { tone: "bad", title: "The agent does not answer", details: [cause, since].filter(Boolean) };
}

async function poll() {
  const failure = await refresh().catch((error) => error);
  setTimeout(poll, POLL_MILLIS);
  const needsToken = failure?.code === 401;
  const isNewlyLocked = needsToken && byId("unlock").hidden;
  byId("unlock").hidden = !needsToken;
  if (isNewlyLocked) byId("token").focus();
  main.hidden = needsToken || !status;
  main.classList.toggle("stale", Boolean(failure));
  announce(failure ? explain(failure) : judge(status, history));
  draw();
}

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  // No token has other characters, and `fetch` would throw on some of them.
  sessionStorage.setItem("token", byId("token").value.trim().replace(/[^!-~]/g, "?"));
  event.target.reset();
});
addEventListener("resize", draw);
poll();
