"""The agent's mirror of the control repository, through the system's `git`."""

import contextlib
import os
import re
import signal
import subprocess

from sennit.agent.home import Home
from sennit.model.errors import SennitError
from sennit.system import files

PATIENCE = 300  # seconds for one call
_HEAD = "refs/sennit/head"
_FETCHED = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", f"+HEAD:{_HEAD}")
_OF_ANOTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


class GitError(SennitError):
    pass


class Repository:
    def __init__(self, home: Home) -> None:
        home.check()
        self._home, self._mirror = home, home.at("mirror.git")

    def _git(self, *arguments: str, **variables: str) -> str:
        ours = {k: v for k, v in os.environ.items() if k not in _OF_ANOTHER_REPOSITORY}
        with subprocess.Popen(
            ["git", "--git-dir", self._mirror, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=ours | {"GIT_TERMINAL_PROMPT": "0"} | variables,
            start_new_session=True,  # so that ssh cannot ask for a password either
            text=True,
            errors="replace",
            umask=0o022,
        ) as git:
            try:
                output, said = git.communicate(timeout=PATIENCE)
            except subprocess.TimeoutExpired:
                raise GitError(f"git did not answer within {PATIENCE} seconds.") from None
            finally:
                if git.poll() is None:
                    os.killpg(git.pid, signal.SIGTERM)
        if git.returncode:
            first = said.strip().partition("\n\n")[0].replace("fatal: ", "").replace("\n", "; ")
            raise GitError(re.sub(r"//[^/\s]*@", "//", first)[:300])  # a URL may hold a password
        return output.strip()

    def point_at(self, url: str) -> None:
        """Nothing is ever pruned, so a commit outlives a forced push."""
        with contextlib.suppress(FileExistsError):
            os.mkdir(self._mirror, 0o700)
        self._git("init", "--bare", "--quiet", "--template=")
        is_local = os.path.exists(os.path.expanduser(url))
        settings = {"gc.auto": "0", "maintenance.auto": "false", "core.autocrlf": "false"}
        settings["remote.origin.url"] = (
            os.path.abspath(os.path.expanduser(url)) if is_local else url
        )
        for folder, _, names in os.walk(self._mirror):  # a crash may have left locks
            for name in (it for it in names if it.endswith(".lock")):
                files.remove(os.path.join(folder, name))
        for name, value in settings.items():
            self._git("config", "--", name, value)

    def listing(self) -> str:
        """It changes with any branch or tag, and costs less than a fetch."""
        return self._git("ls-remote", "origin", "HEAD", "refs/heads/*", "refs/tags/*")

    def fetch(self) -> None:
        try:
            self._git("fetch", "--quiet", "--prune", "origin", *_FETCHED)
        except GitError:
            if "\tHEAD" not in self.listing():
                raise GitError("its default branch has no commit. Push one.") from None
            raise

    def commit_of(self, ref: str = _HEAD) -> str | None:
        with contextlib.suppress(GitError):
            name = _HEAD if ref == "HEAD" else ref
            return self._git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        return None

    def find(self, ref: str) -> str | None:
        """As `commit_of`, but it asks the server for one that the mirror lacks."""
        if not (commit := self.commit_of(ref)):
            with contextlib.suppress(GitError):
                self.fetch()
        return commit or self.commit_of(ref)

    def export(self, commit: str, folder: str) -> str:
        """The folder appears whole or not at all. One that is there is left as it is."""
        if not os.path.isdir(folder):
            files.make_folder(draft := files.beside(folder))
            try:
                tree = (
                    "--work-tree",
                    draft,
                    "read-tree",
                    "--reset",
                    "-u",
                    "--end-of-options",
                    commit,
                )
                self._git(*tree, GIT_INDEX_FILE=f"{draft}.index")
                try:
                    os.rename(draft, folder)
                except OSError:
                    if not os.path.isdir(folder):  # or else another process was quicker
                        raise
            finally:
                files.remove(f"{draft}.index")
                files.remove_trees([draft])
        return folder

    def checkout(self, commit: str) -> str:
        return self.export(commit, self._home.at("code", commit))
