"""Coverage-guided fuzzing with atheris: `python -m tests.fuzz.guided TARGET [libFuzzer's flags]`.

The targets are `model` (the loader and the compiler), `c-array` and `saved-plan`.
"""

import sys
import tempfile
import zlib
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["luci_py"]):
    from luci_py import Limits, platforms
    from luci_py.ops.registry import operators
    from tests.fuzz import campaign, seeds
    from tests.fuzz.exercise import exercise
    from tests.fuzz.file_damage import c_array

    operators()

_QUICK = Limits(arena_bytes=1 << 24, work=10**7)
_PLATFORM = platforms()[0]
_SEED_MAKERS = {
    "model": bytes,
    "c-array": c_array,
    "saved-plan": lambda model: campaign.saved(model, _PLATFORM),
}


def try_one(data):
    if data.startswith(b"LUCIPLAN"):
        data = data[:12] + zlib.crc32(data[16:]).to_bytes(4, "little") + data[16:]
    exercise(data, _PLATFORM, limits=_QUICK)


def main():
    program, target, *flags = sys.argv
    with tempfile.TemporaryDirectory() as folder:
        small = (model for model in seeds.find() if len(model) < 3000 and seeds.is_quick(model))
        for number, model in enumerate(small):
            Path(folder, str(number)).write_bytes(_SEED_MAKERS[target](model))
        atheris.Setup([program, "-timeout=10", "-rss_limit_mb=1900", *flags, folder], try_one)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
