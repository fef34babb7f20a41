"""The user's scripts that a command starts, and the scripts and modules that those use.

A command is read, never run, so a script whose name is only put together by the shell is missed.
Such a file belongs in `inputs`.
"""

import functools
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sennit.flow.sources import Source, module_files
from sennit.model.frames import Content
from sennit.system import content
from sennit.system.frozen import is_own

_WORD = r"""#.*|\d*[<>]+&?|[;&|()`\n]|(?:"(?:\\.|[^"\\])*"|'[^']*'|\\[\s\S]|[^\s;&|()`<>"'\\])+"""
_ONE_COMMAND = re.compile(r"([\w./+-]+)(?: [^;&|(`\n]*)?")
_INTERPRETER = re.compile(
    r"(python|pypy|perl|ruby|lua|tclsh)[\d.]*|(ba|da|z|k|t?c)?sh|source|\.|Rscript|R|julia|node"
    r"|g?awk|gnuplot|octave|php"
)
_WRAPPERS = frozenset(
    "env time nice ionice nohup exec command timeout stdbuf taskset numactl xargs parallel "
    "mpirun mpiexec srun uv poetry pixi conda mamba micromamba "
    "export if elif then else do while until ! {".split()
)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_SYSTEM = ("/bin/", "/sbin/", "/usr/", "/opt/", "/nix/", "/cvmfs/", f"{sys.prefix}/bin/")
_LARGEST_TEXT = 1 << 22
_LONGEST_VALUE = 1 << 17  # Linux passes on no longer one, and `a=$a$a` doubles with each line


class Mention(NamedTuple):
    """A file that may be a script: where, and what would run it."""

    path: str
    interpreter: str = ""
    cwd: str = ""
    env: Mapping[str, str] = {}
    search: tuple[str, ...] = ()  # for an imported module: where its importer looked


def _sole_program(text: str) -> str:
    """Most commands start one program, and need no closer reading."""
    found = _ONE_COMMAND.fullmatch(text)
    return found[1] if found else ""


def _simple_commands(text: str) -> Iterator[list[str]]:
    words: list[str] = []
    redirection = ""
    for word in [*re.findall(_WORD, text), ";"]:
        if word in ";&|()`\n":
            yield words
            yield from [[word]] if word in "()" else ()
            words = []
        elif word.rstrip("&")[-1] in "<>" and word[0] not in "\"'":
            redirection = word
        elif word[0] != "#" and word != "\\\n":
            for inner in re.findall(r"\$\(([^()]*)\)", word) if word[-1] == '"' else ():
                yield from [["("], *_simple_commands(inner), [")"]]
            if redirection in ("", "<"):  # `python < fit.py` starts a script too
                words.append(_unquote(word))
            redirection = ""


def _unquote(word: str) -> str:
    if word.startswith("~/"):
        return os.path.expanduser(word)
    if "'" not in word and '"' not in word and "\\" not in word:
        return word
    return re.sub(
        r"""'([^']*)'|"([^"]*)"|\\(.)""", lambda it: "".join(filter(None, it.groups())), word
    )


@functools.lru_cache(1024)
def _role(program: str) -> str:
    name = os.path.basename(program)
    return "interpreter" if _INTERPRETER.fullmatch(name) else "wrapper" if name in _WRAPPERS else ""


class Scripts:
    def __init__(self, root: str) -> None:
        self._root = root
        self._programs: dict[tuple[str, str | None], str | None] = {}
        self._texts: dict[str, tuple[Content, Source | str]] = {}
        self._recent: dict[object, dict[str, Content]] = {}

    def of(
        self, command: str | Sequence[str], cwd: str, env: Mapping[str, str] | None
    ) -> dict[str, Content]:
        """Each script by its path."""
        env = env or {}
        program = _sole_program(command) if isinstance(command, str) else command[0]
        if program and self._is_installed(program, env):
            return {}
        commands = _simple_commands(command) if isinstance(command, str) else [list(command)]
        found: dict[str, Content] = {}
        for script in self._mentions(commands, os.path.join(self._root, cwd), env):
            key = script.path, script.interpreter, script.cwd, tuple(script.env.items())
            if key not in self._recent:
                self._recent[key] = self._with_all_it_uses(script)
            found.update(self._recent[key])
        return found

    def look_again(self) -> None:
        """Time has passed, and a task or a person may have written scripts."""
        self._recent.clear()

    def _with_all_it_uses(self, script: Mention) -> dict[str, Content]:
        pending, found = [script], dict[str, Content]()
        while pending:
            mention = pending.pop(0)
            path = os.path.normpath(mention.path)
            if path not in found and os.path.isfile(path) and self._is_users(path):
                pending += self._look_into(mention._replace(path=path), found)
        return found

    def _is_users(self, path: str) -> bool:
        return path.startswith(self._root + "/") or (is_own(path) and not path.startswith(_SYSTEM))

    def _is_installed(self, program: str, env: Mapping[str, str]) -> bool:
        return not _role(program) and self._locate(program, env) is None

    def _locate(self, program: str, env: Mapping[str, str]) -> str | None:
        """The file of a program, unless it is installed software."""
        key = program, env.get("PATH")
        if key not in self._programs:
            path: str | None = program
            if "/" not in program:
                search = (key[1] or os.environ.get("PATH", "")).split(":")
                files = (os.path.join(folder, program) for folder in search)
                path = next(filter(os.path.isfile, files), None)
            if path and path.startswith("/"):
                prefix = os.path.dirname(os.path.dirname(path))
                managed = any(
                    os.path.exists(f"{prefix}/{it}") for it in ("conda-meta", "pyvenv.cfg")
                )
                path = path if self._is_users(path) and not managed else None
            self._programs[key] = path
        return self._programs[key]

    def _mentions(
        self, commands: Iterable[list[str]], cwd: str, env: Mapping[str, str]
    ) -> Iterator[Mention]:
        outer: list[tuple[str, Mapping[str, str]]] = []  # what each subshell started from
        for words in commands:
            if words == ["("]:
                outer.append((cwd, env))
            elif words == [")"]:
                cwd, env = outer.pop() if outer else (cwd, env)
            elif len(words) == 2 and words[0] == "cd":
                cwd = os.path.join(cwd, _expand(words[1], cwd, env))
            elif words:
                yield from self._started(words, cwd, env)
                if words[0] == "export" or ("=" in words[0] and "=" in words[-1]):
                    env = _assigned(words, cwd, env)

    def _started(self, words: list[str], cwd: str, env: Mapping[str, str]) -> Iterator[Mention]:
        wrapped = False
        for number, word in enumerate(words):
            if "=" in word and (word[0] == "-" or _ASSIGNMENT.match(word)):
                env = _assigned([word], cwd, env)
                continue
            word = _expand(word, cwd, env)
            role = _role(word)
            if role == "interpreter":
                arguments = [_expand(it, cwd, env) for it in words[number + 1 :]]
                yield from self._interpreted(os.path.basename(word), arguments, cwd, env)
                return
            if role == "wrapper":
                wrapped = True
                continue
            if located := self._locate(word, env):
                path = os.path.join(cwd, located)
                if os.path.isfile(path) and os.access(path, os.X_OK):
                    yield Mention(path, "", cwd, env)
                    return
            if not wrapped:
                return

    def _interpreted(
        self, interpreter: str, arguments: list[str], cwd: str, env: Mapping[str, str]
    ) -> Iterator[Mention]:
        for flag, word in zip(["", *arguments], arguments, strict=False):
            if flag in ("-m", "-c") and interpreter.startswith("py"):
                search = [cwd, *_python_path(cwd, env)]
                if flag == "-c":
                    files = list(Source(flag, word).imported_files(search))
                else:  # an installed module may start a script, as `mpi4py` and `cProfile` do
                    files = list(module_files(word, ["__main__"], search))
                    if not files:
                        scripts = [it for it in arguments if it.endswith(".py")]
                        yield from self._interpreted(interpreter, scripts, cwd, env)
                yield from (Mention(it, "python", cwd, env, tuple(search)) for it in files)
            elif re.fullmatch(r"-[a-z]*c", flag) and interpreter.endswith("sh"):
                yield from self._mentions(_simple_commands(word), cwd, env)
            elif not os.path.isfile(os.path.join(cwd, word)) or word.startswith("-"):
                continue
            elif flag == "-f" or not _has_inline_program(interpreter, arguments):
                yield Mention(os.path.join(cwd, word), interpreter, cwd, env)
            return

    def _look_into(self, script: Mention, found: dict[str, Content]) -> list[Mention]:
        path, signature = script.path, content.signature(script.path)
        if path not in self._texts or self._texts[path][0].signature != signature:
            digest, body = _read_script(script, content.size_in(signature))
            self._texts[path] = Content(digest, signature), body
        found[path], body = self._texts[path]
        if isinstance(body, str):
            beside = re.sub(r"\$\(dirname [^)]*\)", lambda _: os.path.dirname(path), body)
            return list(self._mentions(_simple_commands(beside), script.cwd, script.env))
        home = os.path.dirname(os.path.realpath(path))
        usual = script.search or (home, *_python_path(script.cwd, script.env))
        search = (*usual, *body.added_folders(script.cwd))
        files = body.imported_files(list(search))
        return [Mention(file, "python", script.cwd, script.env, search) for file in files]


def _assigned(words: list[str], cwd: str, env: Mapping[str, str]) -> Mapping[str, str]:
    for found in filter(None, map(_ASSIGNMENT.match, words)):
        env = {**env, found[1]: _expand(found[2], cwd, env)}
    return env


def _has_inline_program(interpreter: str, arguments: list[str]) -> bool:
    """As in `awk '{...}' data` and `perl -ne '...' data`, where a file is only data."""
    has_flag = any(re.fullmatch(r"-[a-z]*e|-", word) for word in arguments[:2])
    return "awk" in interpreter or (has_flag and not interpreter.endswith("sh"))


def _read_script(script: Mention, size: int) -> tuple[str, Source | str]:
    """A digest, with the source of a Python script or the text of a shell script."""
    if size > _LARGEST_TEXT or not os.access(script.path, os.R_OK):
        return content.read_content(script.path).digest, ""
    with open(script.path, "rb") as file:
        text = file.read()
    first = text.partition(b"\n")[0] if text.startswith(b"#!") else b""
    runner = script.interpreter or first.decode(errors="replace") or "sh"
    if "python" in runner or "pypy" in runner:
        source = Source(script.path, text)
        return source.digest, source
    is_shell = re.search(r"sh\b|^source$|^\.$", runner) and b"\0" not in text
    return content.digest_of(text), text.decode(errors="replace") if is_shell else ""


def _expand(word: str, cwd: str, env: Mapping[str, str]) -> str:
    if "$" not in word:
        return word

    def value(found: re.Match[str]) -> str:
        name = found[1]
        return cwd if name == "PWD" else env.get(name, os.environ.get(name, found[0]))

    expanded = re.sub(r"\$\{?(\w+)\}?", value, word)
    return expanded if len(expanded) <= _LONGEST_VALUE else word


def _python_path(cwd: str, env: Mapping[str, str]) -> list[str]:
    given = env.get("PYTHONPATH", os.environ.get("PYTHONPATH", ""))
    return [os.path.join(cwd, folder) for folder in given.split(":") if folder] + sys.path
