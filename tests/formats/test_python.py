"""Loading a workflow that is written in Python."""

import pytest


def test_a_flow_is_chosen_by_name_and_finds_the_modules_beside_it(project):
    project.write("code/helper.py", "def word(): return 'helped'")
    project.write(
        "code/flow.py",
        """
        import helper

        async def other(node):
            print(await node.add(helper.word), node.cwd.name)

        if __name__ == "__main__":
            raise SystemExit("loading must not run this")
        """,
    )
    assert project.sennit("run", "code/flow.py:other").stdout == "helped project\n"
    assert project.json("status")["name"] == "flow"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\nasync def main(node)\n    pass", "flow.py:2: SyntaxError"),
        ("import os\nimport no_such_module", "flow.py:2: ModuleNotFoundError"),
        ("async def mian(node): pass", "has no flow 'main'. Did you mean 'mian'?"),
        ("def main(node): pass", "Write `async def main(node):`"),
        ("async def main(): pass", "A flow gets its node first"),
        ("async def main(node, size, /): pass", "size cannot be set"),
        ("import sennit\nasync def main(node): pass\nsennit.run(main)", "flow.py:3: Loading"),
    ],
)
def test_a_workflow_that_cannot_be_loaded_gets_one_message(project, source, message):
    project.write("flow.py", source)
    said = project.run(expect=2).stderr
    assert message in said
    assert "Traceback" not in said
    assert not (project / ".sennit").exists()


def test_a_file_that_hides_a_module_of_pythons_own_is_named(project):
    project.write("fractions.py", "")
    project.write("flow.py", "import statistics\nasync def main(node): pass")
    assert "fractions.py hides Python's own module fractions" in project.run(expect=2).stderr
