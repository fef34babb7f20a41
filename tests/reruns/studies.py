"""What the workflows of these tests share."""

import hashlib
import os
import textwrap

PRELUDE = """
import asyncio, os, pathlib, sennit

def saw(word):
    with open(os.environ["WITNESS"], "a") as file:
        print(word, file=file)

def sh(node, name, command="true", **options):
    word = f"{node.path}/{name}".lstrip("/")
    return node.add(f"echo {word} >> $WITNESS; {command}", name=name, **options)
"""
# Each iteration reads the model, and then appends its number and the step to it in place.
INVERSION = """
def update(i, *, step):
    saw(f"u{i}")
    with open("model.txt", "a") as model:
        print(f"{i}:{step}", file=model)

async def iteration(node, i):
    await sh(node, "look", f"cp model.txt seen{i}.txt", inputs="model.txt", outputs=f"seen{i}.txt")
    await node.add(update, i, name="update", inputs="model.txt", outputs="model.txt")

async def main(node, *, count: int = 3, step: int = 1):
    for i in range(count):
        await node.add(iteration, i, name=f"it{i}")
"""
CHAIN = """
async def main(node):
    sh(node, "a", "cat in.txt > a.txt", inputs="in.txt", outputs="a.txt")
    sh(node, "b", "cat a.txt a.txt > b.txt", inputs="a.txt", outputs="b.txt")
    sh(node, "c", "cat b.txt > c.txt", inputs="b.txt", outputs="c.txt")
    sh(node, "other")
"""


def write_flow(project, text, name="flow.py"):
    project.write(name, PRELUDE + textwrap.dedent(text))


def finished(project, text, *arguments):
    """Run a workflow that has a model and an input to start from."""
    write_flow(project, text)
    project.write("model.txt", "start\n")
    project.write("in.txt", "1\n")
    project.run(*arguments)
    project.ran()


def rerun(project, *arguments, **options):
    """The words of the tasks that ran, sorted."""
    project.run(*arguments, **options)
    return " ".join(project.ran())


def plan(project, *arguments):
    return {it["path"]: it["reason"] for it in project.json("run", "flow.py", "-n", *arguments)}


def model(project, folder="."):
    return " ".join(project.read(f"{folder}/model.txt").split())


def picture(folder):
    """Every name below a folder, with its content and its time."""
    return {
        path: (
            path.is_file() and hashlib.md5(path.read_bytes()).digest(),
            os.lstat(path).st_mtime_ns,
        )
        for path in folder.rglob("*")
    }
