"""The Debian package, built from the debug binary and installed under a root of the test's own."""

import os
import re
import subprocess

import pytest
from tools import BINARIES, ROOT


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    script, out = ROOT / "engine/packaging/build-deb", tmp_path_factory.mktemp("deb")
    quick = os.environ | {"DPKG_DEB_COMPRESSOR_TYPE": "none"}
    run(script, "--binary", BINARIES / "logweir", "--out", out, env=quick)
    return next(out.glob("logweir_*.deb"))


@pytest.fixture
def root(tmp_path, package):
    root = tmp_path / "root"
    (root / "var/lib/dpkg").mkdir(parents=True)
    (root / "etc").mkdir()
    for name in ["etc/passwd", "etc/group", "var/lib/dpkg/status"]:
        (root / name).touch()
    dpkg(root, "--install", package)
    return root


def dpkg(root, *arguments):
    # That root has neither a shell nor the libraries.
    bare = ["--force-script-chrootless", "--force-depends", f"--log={root}/dpkg.log"]
    return run("dpkg", f"--root={root}", *bare, *arguments)


def test_the_package_holds_a_command_that_works_and_names_its_libraries(package, root, tmp_path):
    logweir, doc = root / "usr/bin/logweir", root / "usr/share/doc/logweir"
    run(logweir, "check", root / "etc/logweir/logweir.toml")
    sample = doc / "docs/examples/events.json"
    run(logweir, "load", sample, "--to", tmp_path / "out")
    rows = run(logweir, "cat", tmp_path / "out").splitlines()
    assert len(rows) == len(sample.read_text().splitlines())

    for page in (ROOT / "docs").rglob("*.md"):
        assert (doc / page.relative_to(ROOT)).exists()
    for name in ["lib/systemd/system/logweir.service", "etc/logweir/logweir.toml"]:
        (page,) = re.findall(r"usr/share/doc/\S+\.md", (root / name).read_text())
        assert (root / page).exists()
    assert "dead-letters" in (root / "usr/share/bash-completion/completions/logweir").read_text()
    assert "libssl" in run("dpkg-deb", "--field", package, "Depends")


def test_an_upgrade_keeps_the_configuration_and_a_purge_keeps_the_log(package, root):
    config, log = root / "etc/logweir/logweir.toml", root / "var/lib/logweir/data/main/segment"
    config.write_text("# mine\n")
    log.parent.mkdir(parents=True)
    log.write_text("events")

    dpkg(root, "--install", package)
    dpkg(root, "--remove", "logweir")
    assert not (root / "usr/bin/logweir").exists()
    assert config.read_text() == "# mine\n"

    assert "/var/lib/logweir is kept" in dpkg(root, "--purge", "logweir")
    assert not config.exists()
    assert log.read_text() == "events"
    assert (root / "etc/passwd").read_text().startswith("logweir:")


def test_systemd_finds_nothing_wrong_with_the_unit(root, tmp_path):
    text = (root / "lib/systemd/system/logweir.service").read_text()
    unit = tmp_path / "logweir.service"
    unit.write_text(text.replace("=/usr/bin/", f"={root}/usr/bin/"))
    # It only warns of a key that it does not know.
    assert "logweir.service" not in run("systemd-analyze", "verify", unit)
