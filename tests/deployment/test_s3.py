"""Stores and inputs on a real S3 server, SeaweedFS, on loopback."""

import json
import socket

import pytest
from polars.testing import assert_frame_equal
from pyarrow.fs import S3FileSystem

import cnvscale
from cnvscale import InputError
from cnvscale.locations import S3Url
from cnvscale.store.files.directories import open_directory
from cnvscale.store.files.sources import list_file_versions
from cnvscale.store.transaction import CommitConflict, open_transaction
from cnvscale.tables import INTAKE
from tests.support.cluster import find_free_ports, run_ray_script, run_server, wait_until
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort
from tests.support.kinship import get_kinship
from tests.support.loco import simulate_polygenic_cohort
from tests.support.split_cohorts import export_all_summaries, get_cohort
from tests.support.studies import STUDY, Study, find_files_with_id


@pytest.fixture(scope="module")
def bucket(find_program, tmp_path_factory):
    directory = tmp_path_factory.mktemp("seaweed")
    identity = {"name": "test", "credentials": [{"accessKey": "key", "secretKey": "secret"}], "actions": ["Admin"]}
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{service}.port{kind}" for service in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, find_free_ports(len(names)), strict=True))
    settings = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3", "-s3.port.iceberg=0"]
    settings += [f"-dir={directory}", f"-s3.config={directory / 's3.json'}", "-master.volumeSizeLimitMB=64"]
    settings += ["-master.raftHashicorp", *(f"-{name}={port}" for name, port in ports.items())]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    environment = {"ACCESS_KEY_ID": "key", "SECRET_ACCESS_KEY": "secret", "REGION": "us-east-1"}
    log_path = directory / "log"
    with (
        pytest.MonkeyPatch.context() as patch,
        run_server(log_path, find_program("weed"), "server", *settings) as server,
    ):
        for name, value in (environment | {"ENDPOINT_URL": endpoint, "EC2_METADATA_DISABLED": "true"}).items():
            patch.setenv(f"AWS_{name}", value)

        def is_listening():
            assert server.poll() is None, log_path.read_text()
            with socket.socket() as client:
                return client.connect_ex(("127.0.0.1", ports["s3.port"])) == 0

        wait_until(is_listening, log_path)
        keys = {"access_key": "key", "secret_key": "secret", "region": "us-east-1"}
        S3FileSystem(**keys, endpoint_override=endpoint, allow_bucket_creation=True).create_dir("bucket")
        yield S3Url("s3://bucket")


def upload_inputs(directory, location):
    for path in directory.rglob("*.t[sx][vt]"):
        open_directory(location).write_file(path.relative_to(directory).as_posix(), path.read_bytes(), replace=True)


def test_study_on_s3_matches_local_study(bucket, tmp_path, run_cli):
    remote, study = bucket / "my study", Study(tmp_path / "local")
    text = STUDY
    for name in ("cohort", "results", "withdrawn.txt", f"{study.calls_directory.name}/*.tsv", "samples.tsv"):
        text = text.replace(f'"{name}"', f'"{remote / name}"')
    (tmp_path / "remote.toml").write_text(text)
    sample_id = study.batches[0]["sample_id"][0]
    for withdrawn in ("", sample_id):
        (study.add_batch().directory / "withdrawn.txt").write_text(withdrawn)
        upload_inputs(study.directory, remote)
        on_s3 = cnvscale.run(tmp_path / "remote.toml")
        for table, rows in study.run().items():
            assert_frame_equal(rows, on_s3[table], check_exact=True)
    assert run_cli("run", tmp_path / "remote.toml").err.count("up to date") == 3
    assert run_cli("query", remote / "cohort", "select count(distinct batch) as n from samples").out == "n\n2\n"
    assert str(remote / "results/tables/loci") in run_cli("info", remote / "results").out

    files = open_directory(remote)
    for path in files.list_paths("cohort") + files.list_paths("results"):
        open_directory(tmp_path / "copy").write_file(path, files.read_file(path))
    assert (tmp_path / "copy/results/report.html").exists()
    assert not find_files_with_id(sample_id, tmp_path / "copy")
    assert cnvscale.clean(str(remote / "results"), keep=1) > 0


def test_loco_files_are_found_beside_a_list_on_s3(bucket, tmp_path):
    data = simulate_polygenic_cohort(tmp_path)
    for name in ("fit_pred.list", "fit_1.loco"):
        open_directory(bucket / "step1").write_file(name, (tmp_path / name).read_bytes())
    cohort, url = ingest_cohort(data.calls, data.samples), str(bucket / "step1/fit_pred.list")
    on_s3, local = (cnvscale.scan(cohort, trait="height", loco=loco, permutations=0) for loco in (url, data.loco))
    assert_frame_equal(on_s3.segments, local.segments, check_exact=True)
    assert on_s3.manifest.runs[0].inputs == local.manifest.runs[0].inputs
    with pytest.raises(InputError, match="neither there nor in s3://bucket/step1"):
        cnvscale.scan(cohort, trait="disease", loco=url)


def test_summaries_on_s3_match_local_summaries(bucket, tmp_path):
    directories = export_all_summaries(tmp_path)
    for path in tmp_path.glob("*/*.zip"):
        open_directory(bucket / "summaries").write_file(path.relative_to(tmp_path).as_posix(), path.read_bytes())
    store = bucket / "stores/west"
    cnvscale.scan(get_cohort("west"), trait="disease", permutations=0, out=str(store))
    sources = bucket / "summaries/east", bucket / "summaries/north/disease.scan.summary.zip", store
    expected = cnvscale.meta_analyze(directories)
    for urls in (sources, [bucket / "summaries"], [bucket / "summaries/*/*"]):
        for table, rows in cnvscale.meta_analyze(list(map(str, urls)), out=str(bucket / "meta")).items():
            assert_frame_equal(rows, expected[table], check_exact=True)
    with pytest.raises(InputError, match="no file s3://bucket/absent"):
        cnvscale.meta_analyze([directories[0], str(bucket / "absent")])


def test_second_writer_of_a_snapshot_gets_a_conflict(bucket):
    cohort = ingest_cohort(create_carrier_calls([0]), create_samples(3), str(bucket / "contested"))
    latest = cnvscale.ingest(str(cohort.root), samples=create_samples(3, age=[1, 2, 3]))
    with open_transaction(cohort) as writer, pytest.raises(CommitConflict):
        writer.commit(cohort, {"intake": [writer.write_part(INTAKE, INTAKE.build_frame([]))]})
    assert cohort.open_latest().manifest == latest.manifest
    assert cnvscale.clean(str(cohort.root)) == 0


def test_globs_match_local_globs(bucket, tmp_path):
    for location in (bucket / "globs", tmp_path):
        for path in ("a.tsv", "ab.tsv", "a.tsv.tbi", "one/a.tsv", "one/two/a.tsv"):
            open_directory(location).write_file(path, b"text")
    for pattern in ("a.tsv", "a*", "*/a.tsv", "**/a.tsv", "one/*.tsv", "a?.tsv"):
        on_disk = {path.relative_to(tmp_path).as_posix() for path in list_file_versions([tmp_path / pattern])}
        assert {url.key.removeprefix("globs/") for url in list_file_versions([bucket / "globs" / pattern])} == on_disk


def test_training_workers_checkpoint_to_s3(bucket):
    assert run_ray_script("train_with_storage", bucket / "deep/work") == [1, 1, 1]
    assert not open_directory(bucket / "deep").list_paths("work")


def test_ray_workers_write_partitions_to_s3(bucket, tmp_path):
    assert run_ray_script("write_partitions_on_ray", tmp_path, bucket / "partitions") == [0, 8]


def test_errors_name_the_url(bucket, run_cli, monkeypatch):
    assert "no file s3://bucket/absent.tsv" in run_cli("ingest", "cohort", "--samples", bucket / "absent.tsv").err
    assert "no cohort or results store" in run_cli("info", bucket / "absent").err
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert "Could not list s3://bucket/cohort" in run_cli("info", bucket / "cohort").err
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(InputError, match="needs credentials"):
        cnvscale.info(str(bucket / "cohort"))


def test_matrix_finds_its_id_file_on_s3(bucket):
    for name, content in {"a.grm.sp": b"0 0 1\n1 0 0.5\n1 1 1\n", "a.grm.id": b"0 p2\n0 p0\n"}.items():
        open_directory(bucket / "grm").write_file(name, content)
    cohort = ingest_cohort(create_carrier_calls([0]), create_samples(3))
    for name in ("a.grm.sp", "a.*"):
        assert get_kinship(cohort, kinship=str(bucket / "grm" / name))["p0", "p2"] == 0.25
