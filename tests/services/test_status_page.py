"""The status page in Chromium, and the admin server against Prometheus's parser and OpenSSL."""

import json
import re
import shutil
import ssl
import urllib.request

import pytest
from agent import Agent
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families
from tls_front import Authority
from tools import free_port, wait_for

MARKUP = '<img src=x onerror=alert(1)><b>\\"&amp;'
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

    def start(sinks="", admin=""):
        port = free_port()
        lake = 'path = "out"\nschema = "struct<id:int>"\nroll.count = 5'
        agent = Agent(tmp_path, f"{lake}\n{sinks}\n[admin]\nlisten = {port}\n{admin}")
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
    card = page.locator(".sink", has_text="archive")
    for words in ["a file stands where", "5 waiting", re.compile(r"oldest \d+s"), "holds the log"]:
        expect(card).to_contain_text(words)
    expect(page.locator("#files li")).to_contain_text(["5 events"])
    expect(page.locator("#backlog .legend li")).to_have_text(["archive5", "lake0"])
    expect(page.locator("#throughput .line")).to_have_count(1)
    expect(page.locator("#wires .stream")).to_have_count(3)

    (tmp_path / "blocked").unlink()
    wait_for("a flow", lambda: agent.send(5) or verdict.inner_text() == "Data is flowing")
    expect(card).to_contain_text("Last error")

    agent.kill()
    expect(verdict).to_have_text("The agent does not answer")
    expect(page.locator("main")).to_have_class("stale")
    agent.start()
    expect(page.locator("#figures")).to_contain_text(re.compile(r"/s0 in all"))
    expect(page.locator("main")).not_to_have_class("stale")
    assert all(address.startswith(url) for address in loaded)


def test_markup_stays_text_on_any_screen_and_in_labels(page, start, tmp_path):
    (tmp_path / "blocked").touch()
    agent, url = start(failing_sink(MARKUP, MARKUP))
    agent.send(5, **{MARKUP + "\n": 1})
    agent.post(("{" + MARKUP + "x" * 1000).encode())
    page.goto(url)
    for place in ["h1", ".verdict p", ".cause", "#accounts td .tag", "#backlog", "#letters pre"]:
        expect(page.locator(place, has_text=MARKUP).first).to_be_visible()
    assert page.locator("img").count() == 1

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
    for token, verdict in [("wrong…", "That token is not right"), ("open-sesame", "Healthy")]:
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
