"""Whatever a user writes is read, or refused with a UsageError. No command is run."""

import contextlib
import json
import math
import random

import pytest
import samples
from mangling import ODD_VALUES, SEEDS, mangled, reshaped

from sennit.flow.scripts import Scripts
from sennit.model import frames, units
from sennit.model.errors import UsageError
from sennit.model.options import FILE_OPTIONS, OPTIONS, parse_options

pytestmark = pytest.mark.parametrize("seed", SEEDS)


@contextlib.contextmanager
def only_refusing(given):
    try:
        yield
    except UsageError:
        pass
    except Exception as error:
        error.add_note(f"The input was {given!r:.3000}")
        raise


# A Python workflow is read by Python, and a mangled one would be run.
@pytest.mark.parametrize("name", sorted(samples.SAMPLES.keys() - {"flow.py"}))
def test_a_mangled_file(tmp_path, name, seed):
    chance, clean = random.Random(seed), samples.SAMPLES[name]
    samples.lay_out(tmp_path)
    for _ in range(30):
        is_data = name.endswith(".json") and chance.random() < 0.7
        text = (
            json.dumps(reshaped(json.loads(clean), chance)) if is_data else mangled(clean, chance)
        )
        (tmp_path / name).write_text(text, encoding="utf-8")
        with only_refusing(text):
            samples.reading(tmp_path, name)


def test_a_mangled_amount_is_refused_or_can_be_recorded(seed):
    chance = random.Random(seed)
    for _ in range(1000):
        text = mangled(chance.choice(["4G", "1.5 GiB", "1h 30min", "2-01:30:00"]), chance)
        for parse in (units.parse_size, units.parse_duration):
            try:
                amount = parse(text)
            except ValueError as wanted:
                assert "such as" in str(wanted), text  # noqa: PT017
            else:
                assert math.isfinite(amount), text
                assert 0 <= amount < 2**63, text


def test_an_odd_option_is_refused_or_can_be_recorded(seed):
    chance = random.Random(seed)
    rule = {"pattern": r"(?P<n>\d{2,5})+ [a-z]", "verdict": "retry", "files": "*", "retries": 1}
    for name in [*OPTIONS] * 10:
        text = mangled(chance.choice(["--a='b c'", "docker://a", "GPU-1", rule["pattern"]]), chance)
        for value in (text, [text], chance.choice(ODD_VALUES), reshaped(rule, chance)):
            with only_refusing({name: value}):
                options = parse_options({name: value})
                if name not in ("props", "cpu_fallback", *FILE_OPTIONS):  # `add` checks these
                    frames.encode(options)


COMMANDS = [
    """A=1; export B="$A/x"; (cd sub && time ./go.sh 'a b' 2>&1) | awk -f s.awk > "$(sh go.sh)" """,
    "env PYTHONPATH=sub python -m mpi4py fit.py \\\n --n=2 # note\npython < fit.py &",
    """bash -lc 'python -c "import fit; print(1)"; . ~/go.sh' `perl -ne x go.sh`""",
]


def test_any_command_can_be_read_for_scripts(tmp_path, seed):
    chance, names = random.Random(seed), ["go.sh", "sub/go.sh", "fit.py", "s.awk"]
    (tmp_path / "sub").mkdir()
    for _ in range(150):
        for name in names:
            body = "import os, sys\nsys.path.insert(0, 'sub')\nfrom . import fit\n"
            (tmp_path / name).write_text(mangled(body if "py" in name else COMMANDS[0], chance))
        # A command with a NUL is refused before it is read.
        command = mangled(chance.choice(COMMANDS), chance).replace("\0", "")
        with only_refusing(command):
            found = Scripts(str(tmp_path)).of(command, "", {})
            assert found.keys() <= {str(tmp_path / it) for it in names}
