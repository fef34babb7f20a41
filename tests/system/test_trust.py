"""Files that anyone may write to. `tests/real/test_accounts.py` has a second account."""

import pytest

FLOW = "async def main(node): node.add('echo ran >> $WITNESS')"


def test_settings_that_anyone_may_rewrite_are_refused_with_the_cure(project):
    project.write("flow.py", FLOW)
    settings = project.write("sennit.toml", '[notify]\ncommand = "echo told >> $WITNESS"')
    settings.chmod(0o666)
    assert f"chmod o-w {settings}" in project.run(expect=2).stderr
    assert project.ran() == []
    settings.chmod(0o664)
    project.run()
    assert project.ran() == ["ran", "told"]


def test_a_file_system_with_no_permissions_can_be_trusted_as_a_whole(project):
    project.write("flow.py", FLOW)
    project.write("sennit.toml", "").chmod(0o777)
    project.dir.chmod(0o777)
    assert "SENNIT_TRUST='*'" in project.run(expect=2).stderr
    project.env["SENNIT_TRUST"] = "*"
    project.run()
    assert project.ran() == ["ran"]


@pytest.mark.parametrize(("name", "entry"), [("lib.py", "lib.py"), ("lib/__init__.py", "lib")])
def test_a_module_that_anyone_may_rewrite_in_an_open_folder_is_not_imported(project, name, entry):
    project.write("flow.py", f"import lib\n{FLOW}")
    project.write(name, "")
    (project / entry).chmod(0o777)
    project.dir.chmod(0o1777)
    assert f"Anyone may write to {project / entry}," in project.run(expect=2).stderr
    (project / entry).chmod(0o755)
    project.run()
