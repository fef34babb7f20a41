"""Which of the user's scripts a command is found to start."""

import os

import pytest

from sennit.flow.scripts import Scripts

FILES = {
    "fit.py": "import physics, json\n",
    "physics.py": "from pkg import units\n",
    "pkg/__init__.py": "",
    "pkg/__main__.py": "from . import units\n",
    "pkg/units.py": "",
    "lib/extra.py": "",
    "uses_extra.py": "import extra\n",
    "sub/extends.py": (
        "import sys, os\nsys.path.insert(0, os.path.join(os.path.dirname(__file__), '..', 'lib'))\n"
        "import extra\n"
    ),
    "a.sh": "#!/bin/sh\necho a\n",
    "outer.sh": '#!/bin/bash\n# ./sub/b.sh\n. "$(dirname "$0")/a.sh"\n',
    "sub/b.sh": "#!/bin/sh\necho b\n",
    "tool": "#!/usr/bin/env python3\nimport pkg\n",
    "plot.R": "1\n",
    "sum.awk": "1\n",
    "data.txt": "1\n",
}
FIT = "fit.py physics.py pkg/__init__.py pkg/units.py"
COMMANDS = [
    ("./a.sh data.txt > out.txt", "a.sh"),
    (["./a.sh", "data.txt"], "a.sh"),
    ("bash -e a.sh", "a.sh"),
    ("sh -c './a.sh 1'", "a.sh"),
    ("cat data.txt | ./a.sh && sub/b.sh", "a.sh sub/b.sh"),
    ("cd sub && ./b.sh", "sub/b.sh"),
    ("(cd sub; ./b.sh); ./a.sh", "a.sh sub/b.sh"),
    ('echo "got $(./a.sh)"', "a.sh"),
    ("for i in 1 2; do ./a.sh $i; done", "a.sh"),
    ("N=1 timeout 5 mpirun -n 2 ./a.sh", "a.sh"),
    ("S=a.sh; ./$S", "a.sh"),
    ("export PATH=$PWD/sub:$PATH; b.sh", "sub/b.sh"),
    ("./outer.sh", "a.sh outer.sh"),
    ("python fit.py data.txt", FIT),
    (["python3", "-u", "-W", "ignore", "fit.py"], FIT),
    ("python -m mpi4py fit.py", FIT),
    ("python -c 'import fit'", FIT),
    ("python -m pkg", "pkg/__init__.py pkg/__main__.py pkg/units.py"),
    ("PYTHONPATH=lib python uses_extra.py", "lib/extra.py uses_extra.py"),
    ("python sub/extends.py", "lib/extra.py sub/extends.py"),
    ("./tool", "pkg/__init__.py tool"),
    ("Rscript plot.R data.txt", "plot.R"),
    ("awk -f sum.awk data.txt", "sum.awk"),
    ("awk '{print}' data.txt", ""),
    ("python -m json.tool data.txt", ""),
    ("cat a.sh fit.py  # ./a.sh", ""),
    ("echo './a.sh' > ./tool", ""),
    (["/bin/true", "a.sh"], ""),
]


@pytest.fixture
def folder(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755 if text.startswith("#!") else 0o644)
    return tmp_path


def digests(folder, command):
    found = Scripts(str(folder)).of(command, "", None)
    return {os.path.relpath(path, folder): content.digest for path, content in found.items()}


@pytest.mark.parametrize(("command", "scripts"), COMMANDS, ids=str)
def test_a_command_counts_the_scripts_that_it_starts_and_no_data(folder, command, scripts):
    assert sorted(digests(folder, command)) == scripts.split()


def test_a_comment_in_a_python_script_is_no_change(folder):
    before = digests(folder, "python fit.py")
    (folder / "fit.py").write_text("# Fits.\nimport physics,  json\n")
    assert digests(folder, "python fit.py") == before
    (folder / "pkg/units.py").write_text("METRE = 1\n")
    assert digests(folder, "python fit.py") != before


def test_a_variable_that_doubles_with_each_line_does_not_fill_the_memory(folder):
    assert list(digests(folder, "a=x; " + "a=$a$a; " * 100 + "./a.sh")) == ["a.sh"]


def test_a_program_too_deep_for_pythons_parser_uses_no_script(folder):
    assert digests(folder, f"python -c '{'-' * 100_000}1'") == {}
