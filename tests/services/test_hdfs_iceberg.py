"""Iceberg tables on a real HDFS, in a folder catalog and in a REST catalog."""

import pytest
from catalog_loads import events, ids_in, run


@pytest.mark.parametrize("catalog", ["rest", "folder"])
def test_a_table_is_on_hdfs(hdfs, rest, tmp_path, catalog):
    url = f"{hdfs.url}/iceberg/{catalog}"
    flags = {
        "rest": ["--catalog", rest.url, f"--store=location={url}", "--store=hdfs.settle=0s"],
        "folder": ["--catalog", url, "--store=settle=0s"],
    }[catalog]
    for ids in (range(50), range(50, 100)):
        load = ["load", events(tmp_path, ids), "--data-dir", tmp_path / "data"]
        run(*load, "--to", "hdfs.web", *flags, env=hdfs.client_env())
    assert len(run("cat", "hdfs.web", *flags, env=hdfs.client_env()).splitlines()) == 100

    assert [file for file in hdfs.files(url) if file.is_open or file.name.endswith(".tmp")] == []
    hdfs.fetch(url, tmp_path / "copy")
    if catalog == "rest":
        metadata = rest.load("hdfs.web")["metadata-location"]
    else:
        version = (tmp_path / "copy/hdfs/web/metadata/version-hint.text").read_text()
        metadata = f"{url}/hdfs/web/metadata/v{version}.metadata.json"
    assert metadata.startswith(f"{url}/hdfs/web/metadata/")
    assert ids_in(metadata, url, tmp_path / "copy") == list(range(100))
