def test_a_link_that_leads_to_itself_counts_as_absent(project):
    project.write(
        "flow.py",
        """
        async def main(node):
            node.add("true", inputs="data", name="folder")
            node.add("true", inputs="data/loop", name="file")
        """,
    )
    (project / "data").mkdir()
    (project / "data/loop").symlink_to("loop")
    assert "its input data/loop is missing" in project.run(expect=1).stderr
    assert project.states() == {"folder": "done", "file": "failed"}
