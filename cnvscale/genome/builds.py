"""The three supported builds. Intervals are 0-based and half-open."""

from dataclasses import dataclass

from cnvscale.errors import InputError


@dataclass(frozen=True)
class Build:
    """A human reference genome build."""

    name: str
    ucsc_name: str
    lengths: tuple[int, ...]
    """The length of each chromosome, in the order of CHROMOSOMES."""
    non_par_x: tuple[int, int]
    """The interval of X between its two pseudoautosomal regions."""
    non_par_y: tuple[int, int]


BUILDS = (
    Build(
        "NCBI36",
        "hg18",
        (
            247_249_719, 242_951_149, 199_501_827, 191_273_063, 180_857_866, 170_899_992,
            158_821_424, 146_274_826, 140_273_252, 135_374_737, 134_452_384, 132_349_534,
            114_142_980, 106_368_585, 100_338_915, 88_827_254, 78_774_742, 76_117_153,
            63_811_651, 62_435_964, 46_944_323, 49_691_432, 154_913_754, 57_772_954,
        ),
        (2_709_520, 154_584_237),
        (2_709_520, 57_443_437),
    ),
    Build(
        "GRCh37",
        "hg19",
        (
            249_250_621, 243_199_373, 198_022_430, 191_154_276, 180_915_260, 171_115_067,
            159_138_663, 146_364_022, 141_213_431, 135_534_747, 135_006_516, 133_851_895,
            115_169_878, 107_349_540, 102_531_392, 90_354_753, 81_195_210, 78_077_248,
            59_128_983, 63_025_520, 48_129_895, 51_304_566, 155_270_560, 59_373_566,
        ),
        (2_699_520, 154_931_043),
        (2_649_520, 59_034_049),
    ),
    Build(
        "GRCh38",
        "hg38",
        (
            248_956_422, 242_193_529, 198_295_559, 190_214_555, 181_538_259, 170_805_979,
            159_345_973, 145_138_636, 138_394_717, 133_797_422, 135_086_622, 133_275_309,
            114_364_328, 107_043_718, 101_991_189, 90_338_345, 83_257_441, 80_373_285,
            58_617_616, 64_444_167, 46_709_983, 50_818_468, 156_040_895, 57_227_415,
        ),
        (2_781_479, 155_701_382),
        (2_781_479, 56_887_902),
    ),
)  # fmt: skip


def get_build(name: str) -> Build:
    """Return the build with this GRC or UCSC name, ignoring case."""
    for build in BUILDS:
        if name.strip().lower() in (build.name.lower(), build.ucsc_name):
            return build
    choices = ", ".join(f"{build.name} ({build.ucsc_name})" for build in BUILDS)
    raise InputError(f"Unknown genome build {name!r}. Use one of {choices}.")
