def test_a_gathered_coroutine_that_exits_fails_its_flow_and_not_the_engine(project):
    project.write(
        "flow.py",
        """
        import asyncio, sys

        async def leave():
            sys.exit(3)

        async def quitter(node):
            await asyncio.gather(leave())

        async def main(node):
            node.add(quitter)
            node.add("echo other >> $WITNESS")
        """,
    )
    assert "SystemExit: 3" in project.run(expect=1).stderr
    assert project.ran() == ["other"]
