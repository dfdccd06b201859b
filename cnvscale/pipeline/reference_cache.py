"""The catalog of downloadable reference files, and their cache, which has one subdirectory for each build."""

import json
import logging
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from cnvscale.errors import InputError
from cnvscale.genome.builds import BUILDS, Build
from cnvscale.store.files.sources import compute_sources_digest

log = logging.getLogger(__name__)

_UCSC = "https://hgdownload.soe.ucsc.edu/goldenPath"
_GENCODE = "https://ftp.ebi.ac.uk/pub/databases/gencode/Gencode_human/release_46"
_GO = "https://release.geneontology.org/2024-06-17"
_HPO = "https://github.com/obophenotype/human-phenotype-ontology/releases/download/v2025-01-16"
_GENE_URLS = {
    "NCBI36": "https://ftp.ensembl.org/pub/release-54/gtf/homo_sapiens/Homo_sapiens.NCBI36.54.gtf.gz",
    "GRCh37": f"{_GENCODE}/GRCh37_mapping/gencode.v46lift37.basic.annotation.gtf.gz",
    "GRCh38": f"{_GENCODE}/gencode.v46.basic.annotation.gtf.gz",
}


def list_reference_urls(build: Build) -> list[tuple[str, str]]:
    """Return (role, URL) pairs, where a role is the option that accepts the file.

    The URLs name a fixed release, except for MGI and ClinGen, which publish only the current one.
    """
    tables = f"{_UCSC}/{build.ucsc_name}/database"
    urls = [("genes", _GENE_URLS[build.name]), ("bands", f"{tables}/cytoBand.txt.gz")]
    urls += [("duplications", f"{tables}/genomicSuperDups.txt.gz")]
    if build.name != "NCBI36":
        urls += [("gaps", f"{tables}/gap.txt.gz")]
        urls += [("disorders", f"https://ftp.clinicalgenome.org/ClinGen_region_curation_list_{build.name}.tsv")]
    urls += [("gene_sets", f"{_GO}/annotations/goa_human.gaf.gz"), ("ontologies", f"{_GO}/ontology/go-basic.obo")]
    urls += [("gene_sets", f"{_HPO}/genes_to_phenotype.txt"), ("ontologies", f"{_HPO}/hp.obo")]
    urls += [("gene_sets", "https://www.informatics.jax.org/downloads/reports/HMD_HumanPhenotype.rpt")]
    target = build.ucsc_name.title()
    for source in (other.ucsc_name for other in BUILDS if other != build):
        if (source, target) != ("hg38", "Hg18"):  # UCSC does not publish this chain.
            urls += [("chain", f"{_UCSC}/{source}/liftOver/{source}To{target}.over.chain.gz")]
    return urls


def find_cached_files(cache_directory: Path, build: Build, role: str) -> list[Path]:
    """Return the files of `role` that are in the cache."""
    names = (url.rpartition("/")[2] for url_role, url in list_reference_urls(build) if url_role == role)
    return [path for name in names if (path := cache_directory / build.name / name).is_file()]


def fetch_references(cache_directory: Path, build: Build, mirror: str | None) -> pl.DataFrame:
    """Download each file that is missing or fails its checksum, and return the index of the cache.

    With `mirror`, `https://HOST/PATH` is fetched from `MIRROR/HOST/PATH`. A failed download does not stop the others.
    """
    import pooch

    directory = cache_directory / build.name
    index_path, failures = directory / "fetched.json", []
    index = json.loads(index_path.read_text()) if index_path.exists() else {}
    pooch.get_logger().setLevel(logging.WARNING)
    for role, url in list_reference_urls(build):
        path = directory / url.rpartition("/")[2]
        if path.name in index and path.exists() and compute_sources_digest([path]) == index[path.name]["sha256"]:
            continue
        source_url = f"{mirror.rstrip('/')}/{url.removeprefix('https://')}" if mirror else url
        log.info("Fetching %s", source_url)
        try:
            directory.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=directory) as staging:  # A failed download must not replace the cached copy.
                pooch.retrieve(source_url, None, path.name, Path(staging))
                Path(staging, path.name).replace(path)
        except (OSError, ValueError) as error:
            failures.append(f"{source_url} ({str(error)[:100]})")
            continue
        date = f"{datetime.now(UTC):%Y-%m-%d}"
        index[path.name] = {"role": role, "address": url, "date": date, "sha256": compute_sources_digest([path])}
        index_path.write_text(json.dumps(index, indent=1))
    if failures:
        raise InputError(
            f"Could not fetch {len(failures)} files, such as {failures[0]}. The others are in {directory}. "
            "Run the command again, or pass --mirror."
        )
    log.info("The reference data are in %s.", directory)
    return pl.DataFrame([{"file": str(directory / name), **entry} for name, entry in index.items()])
