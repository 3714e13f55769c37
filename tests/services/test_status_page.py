"""The status page in Chromium, and the admin server against Prometheus's parser and OpenSSL."""

import json
import re
import shutil
import signal
import ssl
import subprocess
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from agent import Agent
from kafka_agent import QUICK_GROUP, toml
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families
from tls_front import Authority
from tools import BINARIES, free_port, wait_for

MARKUP = '<img src=x onerror=alert(1)><b>\\"&amp;'
NAMES = [f"archive-of-the-checkout-service-in-eu-central-1-{number:02}" for number in range(12)]
QUIET = "gpu quic background-networking component-update sync"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "install Chromium, as tests/real-services does"
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in QUIET.split())]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    """A tab that must meet no script error, no dialog and no breach of the page's policy."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
    yield page
    page.close()
    assert not faults


@pytest.fixture
def start(tmp_path):
    agents = []

    def start(sinks="", admin="", lake='schema = "struct<id:int>"\nroll.count = 5'):
        port = free_port()
        agent = Agent(tmp_path, f'path = "out"\n{lake}\n{sinks}\n[admin]\nlisten = {port}\n{admin}')
        agents.append(agent)
        agent.start()
        return agent, f"http://127.0.0.1:{port}/"

    yield start
    for agent in agents:
        agent.kill()


def failing_sink(name, folder="x"):
    """Its folder cannot be made while `blocked` is a file."""
    path = json.dumps(f"blocked/{folder}")
    return f'[sinks.{json.dumps(name)}]\ntype = "files"\npath = {path}\nroll.count = 5'


def sink(name, kind="files", **keys):
    return f"[sinks.{name}]\n{toml({'type': kind} | keys)}"


def card(page, name):
    return page.locator(".card").filter(has=page.get_by_role("heading", name=name, exact=True))


def wait_for_refreshes(page, count):
    for _ in range(count + 1):
        page.wait_for_event("requestfinished", lambda request: request.url.endswith("/status"))


def run_as_written(command):
    shell = {"shell": True, "cwd": "/", "env": {"PATH": str(BINARIES)}}
    return subprocess.run(command, **shell, capture_output=True, text=True, check=False)


def get(url, context=None):
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    with urllib.request.build_opener(*handlers).open(url, timeout=30) as answer:
        return answer.read().decode()


def test_it_follows_a_sink_that_fails_and_recovers_and_an_agent_that_goes(page, start, tmp_path):
    (tmp_path / "blocked").touch()
    agent, url = start(failing_sink("archive"))
    loaded = []
    page.on("request", lambda request: loaded.append(request.url))
    assert "default-src 'none'" in page.goto(url).headers["content-security-policy"]
    verdict = page.locator("h1")
    expect(verdict).to_have_text("Healthy, and idle")

    agent.send(5)
    expect(verdict).to_have_text("The sink “archive” cannot deliver")
    archive = card(page, "archive")
    for words in ["a file stands where", "5 waiting", re.compile(r"oldest \d+s"), "holds the log"]:
        expect(archive).to_contain_text(words)
    expect(page.locator("#files li")).to_contain_text(["5 events"])
    expect(page.locator("#backlog .legend li")).to_have_text(["archive5", "lake0"])
    expect(page.locator("#throughput .line")).to_have_count(1)
    expect(page.locator("#wires .stream")).to_have_count(3)

    (tmp_path / "blocked").unlink()
    wait_for("a flow", lambda: agent.send(5) or verdict.inner_text() == "Data is flowing")
    expect(archive).to_contain_text("Last error")

    agent.kill()
    expect(verdict).to_have_text("The agent does not answer")
    expect(page.locator("main")).to_have_class("stale")
    agent.start()
    expect(page.locator("#figures")).to_contain_text(re.compile(r"/s0 in all"))
    expect(page.locator("main")).not_to_have_class("stale")
    expect(page.locator("#restart")).to_contain_text("The agent restarted at")
    expect(page.locator("#files")).to_have_text("No file has been published since the start.")
    assert all(address.startswith(url) for address in loaded)


def test_it_lists_iceberg_tables_and_says_that_one_was_dropped(page, start, tmp_path):
    keys = {"catalog": "tables", "table": "logs.web", "commit_interval": "50ms"}
    agent, url = start(sink("table", "iceberg", **keys))
    page.goto(url)
    expect(page.locator("#tables")).to_have_text("Nothing has been committed since the start.")
    agent.send(5)
    table = page.locator("#tables li")
    expect(table).to_contain_text(re.compile(r"5 events in 1 commit.*logs\.web, at snapshot \d+"))

    shutil.rmtree(tmp_path / "tables")
    agent.send(5)
    expect(page.locator("h1")).to_have_text("Needs attention")
    for place in (table, card(page, "table")):
        expect(place).to_contain_text("the table logs.web was dropped")


class Receiver(BaseHTTPRequestHandler):
    """Answers each POST, but only while its server's `is_up` is set."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.is_up.wait()
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def test_it_follows_each_kind_of_network_sink_through_a_hang_and_an_outage(
    page, start, index, topic, tmp_path, request
):
    topic.create()
    receiver = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
    receiver.is_up = threading.Event()
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    avro_address = f"127.0.0.1:{free_port()}"
    collector = Agent(
        tmp_path / "collector",
        f'[sources.in]\ntype = "avro"\nlisten = "{avro_address}"',
        kind="null",
    )
    for cleanup in [receiver.shutdown, receiver.is_up.set, collector.kill]:
        request.addfinalizer(cleanup)
    collector.start()
    receiver.is_up.set()
    sinks = {
        "avro": {"address": avro_address},
        "elasticsearch": {"endpoints": [index.server.endpoint], "index": index.name},
        "http": {"url": f"http://127.0.0.1:{receiver.server_port}/"},
        "kafka": {"brokers": topic.broker.address, "topic": topic.name},
    }
    agent, url = start("".join(sink(kind, kind, **keys) for kind, keys in sinks.items()))
    page.goto(url)

    def expect_delivered(count):
        for kind in sinks:
            expect(card(page, kind)).to_contain_text(f"{count} delivered")
            expect(card(page, kind).locator(".state")).to_have_text("flowing")
        expect(page.locator("h1")).to_have_text("Data is flowing")

    agent.send(5)
    expect_delivered(5)

    receiver.is_up.clear()
    collector.process.send_signal(signal.SIGSTOP)
    servers = [index.server.daemon, topic.broker.daemon]
    for server in servers:
        server.freeze()
        request.addfinalizer(server.start)
    agent.send(5)
    expect(page.locator("h1")).to_have_text("4 sinks cannot deliver")
    for kind in sinks:
        expect(card(page, kind).locator(".cause")).to_contain_text("does not answer")
        expect(card(page, kind)).to_contain_text("5 waiting")
    receiver.is_up.set()
    collector.process.send_signal(signal.SIGCONT)
    for server in servers:
        server.start()
    expect_delivered(10)

    collector.kill()
    index.set("index.blocks.write", True)
    agent.send(5)
    expect(card(page, "avro").locator(".cause")).to_contain_text("Connection refused")
    expect(card(page, "elasticsearch").locator(".cause")).to_contain_text("cluster_block")
    collector.start()
    index.set("index.blocks.write", False)
    for kind in ["avro", "elasticsearch"]:
        expect(card(page, kind)).to_contain_text("Last error")
        expect(card(page, kind)).to_contain_text("15 delivered")
    assert index.ids() == list(range(15)) and len(topic.records()) == 15


def test_a_kafka_source_shows_its_lag_even_while_a_full_log_pauses_it(page, start, topic, tmp_path):
    topic.create(2).send(3000, padding="x" * 100)
    (tmp_path / "blocked").touch()
    keys = {"type": "kafka", "brokers": topic.broker.address, "topics": topic.name}
    keys |= {"group": topic.name, "properties": QUICK_GROUP}
    tables = f'[channels.main]\nmax_size = "128KiB"\n[sources.bus]\n{toml(keys)}'
    _, url = start(tables + sink("archive", path="blocked/x"), lake="")
    page.goto(url)
    expect(page.locator("h1")).to_have_text("Senders are held up")

    topic.send(2000)

    def shows_lag():
        lag = 5000 - sum(topic.group_offsets())
        metric = f'logweir_source_lag_records{{source="bus",channel="main"}} {lag}'
        is_on_card = f"{lag:,} records behind" in card(page, "bus").inner_text()
        return lag > 2000 and is_on_card and metric in get(url + "metrics")

    wait_for("the lag", shows_lag)
    (tmp_path / "blocked").unlink()
    expect(card(page, "bus").get_by_text("0 records behind", exact=True)).to_be_visible()


def test_a_failover_says_who_delivers(page, start, tmp_path):
    near = sink("near", path="blocked/x", group="g", priority=1, roll={"count": 5})
    agent, url = start(near + sink("far", path="far", group="g", roll={"count": 5}))
    page.goto(url)
    expect(card(page, "far").locator(".state")).to_have_text("standing by")
    expect(card(page, "far")).to_contain_text("The group g now delivers through near.")
    (tmp_path / "blocked").touch()
    agent.send(5)
    expect(page.locator(".verdict")).to_contain_text("its group now delivers through far")
    expect(card(page, "far")).to_contain_text("It delivers for the group g now.")


def test_dead_letters_are_amber_grouped_and_come_with_commands_that_run(page, start, tmp_path):
    agent, url = start("".join(sink(name, path=name) for name in NAMES[:10]))
    agent.post(b"".join(b'{"id":%d,\n' % number for number in range(480)) + b"7\n" * 20)
    page.goto(url)
    figure = page.locator(".figure", has_text="Dead letters")
    expect(figure.locator(".value")).to_have_text("5,500")
    expect(page.locator(".verdict.warn h1")).to_have_text("Needs attention")
    expect(page.locator(".verdict p")).to_contain_text(["11 sinks, such as"])
    expect(page.locator("#letters li .head")).to_contain_text(["5,280 letters11 sinks", "220 let"])
    expect(page.locator("#letters")).to_contain_text(f"{tmp_path}/data/main/dead-letters/")
    expect(page.locator("#letters")).not_to_be_in_viewport()
    figure.get_by_role("link").click()
    expect(page.locator("#letters li").first).to_be_in_viewport()

    listing, _, discard = page.locator("#letters code").all_inner_texts()
    assert run_as_written(listing).stdout.endswith("5,500 dead letters\n")
    assert run_as_written(discard).returncode == 0
    expect(figure.locator(".value")).to_have_text("0")
    expect(page.locator(".verdict.warn")).to_have_count(0)

    agent.config.write_text(agent.config.read_text().replace("schema", "shcema"))
    agent.process.send_signal(signal.SIGHUP)
    expect(page.locator(".verdict.warn")).to_contain_text(re.compile("old configuration.*shcema"))


def test_many_long_names_fit_a_phone_keep_still_and_put_trouble_first(page, start, tmp_path):
    for name in NAMES:
        (tmp_path / name).mkdir()
    roll = {"count": 1000}
    agent, url = start("".join(sink(name, path=f"{name}/x", roll=roll) for name in NAMES))
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto(url)
    expect(page.locator(".sink")).to_have_count(13)
    boxes = "all => all.map(it => it.getBoundingClientRect().toJSON())"
    layouts = set()
    for count in [0, 1, 4, 995]:
        if count:
            agent.send(count)
        wait_for_refreshes(page, 1)
        layouts.add(tuple(box["y"] for box in page.locator(".card").evaluate_all(boxes)))
    assert len(layouts) == 1
    cells = page.locator("#accounts tbody :is(th, .number)").evaluate_all(boxes)
    assert len(cells) == 13 * 8 and all(0 < box["left"] < box["right"] < 390 for box in cells)

    def block(name):
        shutil.rmtree(tmp_path / name)
        (tmp_path / name).touch()

    page.set_viewport_size({"width": 1366, "height": 768})
    expect(page.locator("#accounts tr", has_text=NAMES[11])).to_contain_text("1,0001,0000")
    wait_for("all files", lambda: all(any((tmp_path / it).rglob("part*")) for it in NAMES))
    block(NAMES[6])
    agent.send(1000)
    expect(page.locator(".sink h3").first).to_have_text(NAMES[6])
    expect(page.locator(".sink .cause")).to_be_in_viewport()
    marks = page.locator("#backlog .legend i")
    colours = marks.evaluate_all("all => all.map(it => getComputedStyle(it).backgroundColor)")
    assert len(set(colours)) == len(colours) == 7

    wait_for("all files", lambda: sum(1 for _ in tmp_path.glob("archive*/x/part*")) == 22)
    for name in NAMES[:6] + NAMES[7:]:
        block(name)
    agent.send(1000)
    expect(page.locator("h1")).to_have_text("12 sinks cannot deliver")
    expect(page.locator(".verdict p")).to_have_count(1)


def test_a_selected_path_stays_while_newer_files_come(page, start):
    agent, url = start()
    agent.send(5)
    page.goto(url)
    path = page.locator("#files .place").first
    path.select_text()
    selected = path.inner_text()
    agent.send(50)
    expect(card(page, "lake")).to_contain_text("55 delivered")
    assert page.evaluate("getSelection().toString()").strip() == selected
    page.evaluate("getSelection().removeAllRanges()")
    expect(page.locator("#files li")).to_have_count(8)


def test_a_sender_of_batches_has_a_steady_rate(page, start):
    page.goto(start()[1])
    rates = page.evaluate("""async () => {
        const { History } = await import("./page/history.js");
        const sent = (second) => 50 * Math.min(Math.ceil(second / 10), 12);
        const samples = Array.from({ length: 150 }, (_, at) => ({ time: at * 1000, n: sent(at) }));
        return new History(samples).rates((sample) => sample.n).map(([, rate]) => rate);
    }""")
    assert set(rates[:120]) == {5} and rates[-1] == 0


def test_a_frozen_agent_gets_a_plain_cause_and_a_command_that_runs(page, start):
    agent, url = start()
    page.goto(url)
    expect(page.locator("h1")).to_have_text("Healthy, and idle")
    agent.process.send_signal(signal.SIGSTOP)
    expect(page.locator(".verdict")).to_contain_text("It may be frozen")
    command = page.locator(".verdict code").inner_text()
    agent.process.send_signal(signal.SIGCONT)
    assert run_as_written(command).stdout.startswith("Healthy")
    expect(page.locator("h1")).to_have_text("Healthy, and idle")
    expect(page.locator("#restart")).to_be_hidden()


def test_markup_stays_text_on_any_screen_and_in_labels(page, start, tmp_path):
    (tmp_path / "blocked").touch()
    # Text needs no schema, so the first failure names the folder with the markup.
    agent, url = start(failing_sink(MARKUP, MARKUP) + '\nformat = "text"')
    agent.send(5, **{MARKUP + "\n": 1})
    agent.post(("{" + MARKUP + "\u202e" + "x" * 1000).encode())
    page.goto(url)
    for place in ["h1", ".verdict p", ".cause", "#accounts td .tag", "#backlog", "#letters pre"]:
        expect(page.locator(place, has_text=MARKUP).first).to_be_visible()
    assert page.locator("img").count() == 1
    assert "\u202e" not in page.content()

    backgrounds = set()
    for scheme, width in [("light", 1280), ("dark", 360)]:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2

    families = {it.name: it for it in text_string_to_metric_families(get(url + "metrics"))}
    assert all(it.type != "unknown" and it.documentation for it in families.values())
    failing = families["logweir_sink_failing"].samples
    assert {it.labels["sink"]: it.value for it in failing} == {MARKUP: 1, "lake": 0}
    [field] = families["logweir_sink_rescued_field_values"].samples
    assert (field.labels["field"], field.value) == (MARKUP + "\n", 5)
    latency = families["logweir_channel_commit_seconds"].samples
    buckets = [it.value for it in latency if "le" in it.labels]
    assert buckets == sorted(buckets) and buckets[-1] == 2


def test_it_asks_for_the_token_and_keeps_it_for_the_tab(page, start):
    _, url = start(admin='token = "open-sesame"')
    page.goto(url)
    expect(page.locator("h1")).to_have_text("This agent needs its token")
    for token, verdict in [
        ("wrong…", "That token is not right"),
        ("x" * 8000, "That token is not right (try 2)"),
        ("x" * 600_000, "That token is not right (try 3)"),
        ("open-sesame", "Healthy"),
    ]:
        expect(page.locator("main")).to_be_hidden()
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_contain_text(verdict)
    page.reload()
    expect(page.locator(".sink")).to_be_visible()
    assert page.url == url and "sesame" not in page.content()


def test_a_client_certificate_stands_for_the_token(start, tmp_path):
    authority = Authority(tmp_path, "ours")
    certificate, key = authority.issue("server")
    files = f'cert_file = "{certificate}", key_file = "{key}"'
    _, url = start(admin=f'tls = {{ {files}, client_ca_file = "{authority.certificate}" }}')
    address = url.replace("http", "https") + "status"
    request = urllib.request.Request(address, headers={"Host": "logs.example"})
    context = ssl.create_default_context(cafile=authority.certificate)
    with pytest.raises(OSError):
        get(request, context)
    context.load_cert_chain(*authority.issue("client"))
    assert json.loads(get(request, context))["sinks"][0]["name"] == "lake"
