import tomllib

from support import REPOSITORY

from sennit.system.extras import LIBRARIES


def test_each_extra_names_the_libraries_that_the_package_declares():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    declared = {name: " ".join(it) for name, it in project["optional-dependencies"].items()}
    del declared["dev"], declared["examples"]
    assert declared == LIBRARIES
