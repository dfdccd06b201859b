"""`reference fetch` against a mirror on loopback, which serves minimal files in each publisher's format."""

import shutil
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest

import cnvscale
from cnvscale.genome.builds import BUILDS
from cnvscale.pipeline.reference_cache import list_reference_urls
from tests.support.reference_files import build_reference_file


@pytest.fixture
def mirror(monkeypatch):
    state = SimpleNamespace(requests=[], missing=None, truncated=None)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(self.path)
            name = self.path.rpartition("/")[2]
            if name == state.missing:
                self.send_error(404)
                return
            body = build_reference_file(name)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:-5] if name == state.truncated else body)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}"
        yield state
        server.shutdown()


@pytest.fixture
def fetch(run_cli, mirror):
    return lambda: run_cli("reference", "fetch", "--build", "hg19", "--reference", "cache", "--mirror", mirror.url)


def test_moved_cache_annotates_offline(fetch, mirror, tmp_path, write_file):
    assert fetch().status == 0
    assert "/hgdownload.soe.ucsc.edu/goldenPath/hg18/liftOver/hg18ToHg19.over.chain.gz" in mirror.requests
    mirror.requests.clear()
    moved_cache = shutil.move(tmp_path / "cache", tmp_path / "moved_cache")
    options = {
        "regions": write_file("loci.bed", "1\t1000\t2000\n"),
        "build": "hg19",
        "reference": moved_cache,
        "placements": 9,
    }
    results = cnvscale.annotate(tmp_path / "results", min_set_size=1, **options)
    columns = "cytoband", "genes", "coding_genes", "disorder", "disorder_covered", "duplicated"
    assert results.locus_annotations.select(columns).rows() == [("1p36.33", "A", 1, "proven region", 0.25, 0.25)]
    assert set(results.enrichment["gene_set"]) == {"GO:1", "GO:2", "HP:1", "OMIM:1", "MP:0003631"}
    overridden = cnvscale.annotate(tmp_path / "results", genes=write_file("genes.bed", "1\t1000\t1100\ta\n"), **options)
    assert overridden.locus_annotations.select("cytoband", "genes").rows() == [("1p36.33", "a")]
    assert not mirror.requests


def test_refetches_only_failed_or_corrupt_files(fetch, mirror, tmp_path):
    mirror.missing, mirror.truncated = "gap.txt.gz", "hp.obo"
    result = fetch()
    assert result.status == 1
    assert "gap.txt.gz" in result.err.splitlines()[-1]
    assert not (tmp_path / "cache/GRCh37/hp.obo").exists()
    (tmp_path / "cache/GRCh37/go-basic.obo").write_text("damaged")
    mirror.missing, mirror.truncated, mirror.requests = None, None, []
    assert fetch().status == 0
    assert {path.rpartition("/")[2] for path in mirror.requests} == {"gap.txt.gz", "hp.obo", "go-basic.obo"}


@pytest.mark.parametrize("build", BUILDS, ids=lambda build: build.name)
def test_catalog_has_unique_filenames_and_https_urls(build):
    urls = [url for _, url in list_reference_urls(build)]
    assert len({url.rpartition("/")[2] for url in urls}) == len(urls)
    assert len(urls) >= 9
    assert all(url.startswith("https://") for url in urls)
