// Asks the agent for its status every second, and shows it or says why it cannot.

import { backlog, throughput } from "./charts.js";
import { byId, printable, show, showUnlessSelected } from "./dom.js";
import { figures } from "./figures.js";
import { clock, span } from "./format.js";
import { History } from "./history.js";
import { command, letters } from "./letters.js";
import { accounts, files, tables } from "./lists.js";
import { pipeline, wires } from "./pipeline.js";
import { banner, judge } from "./verdict.js";

const POLL_MILLIS = 1000;
const PATIENCE_MILLIS = 7000;
const RESTART_NOTICE_MILLIS = 600_000;
/** A server may hang up on a longer header, which would look like an agent that has stopped. */
const TOKEN_LENGTH_MAX = 8192;
const main = document.querySelector("main");

let status, history, answeredAt, timer;
let hasRestarted = false;
/** Whether the agent has asked for a token, and has accepted none since. */
let isLocked = false;
let wrongTries = 0;
/** Only the latest poll may show its answer, since an earlier poll may have sent another token. */
let latestPoll = 0;

class Refusal extends Error {
  constructor(status, text) {
    super(text);
    this.status = status;
  }
}

async function get(path) {
  const token = sessionStorage.getItem("token");
  if (token?.length > TOKEN_LENGTH_MAX) throw new Refusal(401, "");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const answer = await fetch(path, { headers, signal: AbortSignal.timeout(PATIENCE_MILLIS) });
  if (!answer.ok) throw new Refusal(answer.status, await answer.text());
  return answer.json();
}

async function refresh() {
  const latest = await get("status");
  // Fetch the agent's history after a restart, which resets the counts, and after a gap in our polls.
  if (latest.started !== status?.started || latest.time - status.time > 5 * POLL_MILLIS) {
    history = new History(await get("history"));
  }
  hasRestarted ||= Boolean(status) && latest.started !== status.started;
  history.add(latest);
  [status, answeredAt] = [latest, Date.now()];
}

function announce(verdict) {
  show(byId("verdict"), banner(verdict));
  document.title = `${printable(verdict.title)} · logweir`;
}

function draw() {
  if (main.hidden) return;
  const uptime = status.time - status.started;
  show(byId("about"), `up ${span(uptime)} · ${status.version} · ${location.host}`);
  byId("restart").hidden = !hasRestarted || uptime > RESTART_NOTICE_MILLIS;
  show(byId("restart"), `The agent restarted at ${clock(status.started)}. The counts and charts begin there.`);
  show(byId("figures"), figures(status, history));
  show(byId("pipeline"), pipeline(status, history));
  show(byId("accounts"), accounts(status));
  byId("iceberg").hidden = !status.sinks.some((sink) => sink.catalog);
  showUnlessSelected(byId("tables"), tables(status));
  showUnlessSelected(byId("files"), files(status));
  showUnlessSelected(byId("letters"), letters(status));
  for (const [id, chart] of Object.entries({ throughput, backlog })) {
    show(byId(id), chart(status, history, byId(id).clientWidth));
  }
  show(byId("wires"), wires(byId("pipeline"), byId("wires")));
}

const TOKEN_HELP = "Enter the value of “token” under [admin] in its configuration. This tab keeps it until you close it.";

function explain(failure) {
  if (failure.status === 401) {
    const tries = wrongTries > 1 ? ` (try ${wrongTries})` : "";
    const title = wrongTries ? `That token is not right${tries}` : "This agent needs its token";
    return { tone: "warn", title, details: [TOKEN_HELP] };
  }
  if (failure.status === 403) return { tone: "warn", title: "Not shown at this address", details: [failure.message] };
  let cause = "It may have stopped, or the network to it may be down.";
  if (failure instanceof Refusal) cause = `The answer was ${failure.status}: ${failure.message.slice(0, 200)}`;
  if (failure.name === "TimeoutError") {
    cause = `Nothing came for ${PATIENCE_MILLIS / 1000} seconds. It may be frozen or overloaded, or the network to it may be down.`;
  }
  const advice = status?.config_arguments
    ? ["To find out, run ", command("status", status), " on its machine."]
    : "To find out, give its configuration file to the command “logweir status” on its machine.";
  const since = !main.hidden && `Below is its last answer, from ${clock(answeredAt)}, ${span(Date.now() - answeredAt)} ago.`;
  return { tone: "bad", title: "The agent does not answer", details: [cause, advice, since] };
}

async function poll() {
  clearTimeout(timer);
  const own = ++latestPoll;
  const failure = await refresh().catch((error) => error);
  if (own !== latestPoll) return;
  timer = setTimeout(poll, POLL_MILLIS);
  if (!failure) [isLocked, wrongTries] = [false, 0];
  if (failure?.status === 401) {
    isLocked = true;
    if (sessionStorage.getItem("token")) wrongTries += 1;
    sessionStorage.removeItem("token");
  }
  const isNewlyLocked = isLocked && byId("unlock").hidden;
  byId("unlock").hidden = !isLocked;
  if (isNewlyLocked) byId("token").focus();
  main.hidden = isLocked || !status;
  main.classList.toggle("stale", Boolean(failure));
  announce(failure ? explain(failure) : judge(status, history));
  draw();
}

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  // No token has other characters, and `fetch` would throw on some of them.
  const token = byId("token").value.trim().slice(0, TOKEN_LENGTH_MAX + 1).replace(/[^!-~]/g, "?");
  sessionStorage.setItem("token", token || "?");
  event.target.reset();
  announce({ tone: "idle", title: "Checking the token", details: [TOKEN_HELP] });
  poll();
});
addEventListener("resize", draw);
poll();
