"""Copy-number models, exons, regions, conditions and recurrent CNVs in a study file."""

import json
import tomllib
from pathlib import Path

import jsonschema
import polars as pl
from polars.testing import assert_frame_equal

import cnvscale
from tests.support.cohorts import ingest_cohort
from tests.support.recurrent import simulate_nested_cohort

STUDY = """
cohort = "cohort"
results = "results"

[[scan]]
name = "models"
trait = "disease"
permutations = 0
models = ["del", "dup", "mirror", "any"]

[[scan]]
name = "exons"
trait = "disease"
permutations = 0
genes = "genes.gtf"
gene_overlap = "exon"

[[scan]]
name = "region"
trait = "disease"
permutations = 0
regions = "chr15:32,100,001-32,200,000"

[[scan]]
name = "conditional"
trait = "disease"
permutations = 0
condition = ["15q13.3 dup", "chr16:29650840-30200773", "sex"]

[call_recurrent]
trait = "disease"
prevalence = 0.01
"""
GTF = "".join(
    f'15\ttest\texon\t{start}\t{start + 99}\t.\t+\t.\tgene_id "G1"; transcript_id "T1"; gene_name "ONE";\n'
    for start in (31_500_000, 32_600_000)
)


def test_a_study_equals_its_commands_and_reruns_only_the_edited_step(tmp_path, monkeypatch):
    cohort = ingest_cohort(*simulate_nested_cohort(400), tmp_path / "cohort")
    (tmp_path / "genes.gtf").write_text(GTF)
    (path := tmp_path / "study.toml").write_text(STUDY)
    document = tomllib.loads(STUDY)
    jsonschema.validate(document, json.loads((Path(__file__).parents[2] / "schemas/study.json").read_text()))

    results = cnvscale.run(path)
    for options in document["scan"]:
        expected = cnvscale.scan(
            cohort, **options | {"genes": tmp_path / "genes.gtf"} if "genes" in options else options
        )
        table = "regions" if "regions" in expected else "segments"
        assert_frame_equal(results[table].filter(analysis=options["name"]), expected[table])
    assert dict(results.regions["analysis", "carriers"].rows()) == {"exons": 60, "region": 120}
    assert set(results.segments.filter(analysis="models")["type"]) == {"DEL", "DUP", "MIRROR", "ANY"}
    assert results.loci.filter(analysis="conditional").is_empty()

    monkeypatch.setattr("cnvscale.pipeline.study.runner.update_report", lambda results, _: results)  # It is slow.
    path.write_text(STUDY.replace("32,100,001-32,200,000", "31,100,001-31,200,000"))
    updated = cnvscale.run(path)
    assert updated.regions.filter(pl.col("analysis") == "region")["carriers"].item() == 60
    assert [run.analysis for run in updated.manifest.runs if run not in results.manifest.runs] == ["region"]
