"""A request: the identity and the jobs of a description, which the journal keeps.

A job keeps its number and its files from one start to the next, so that new files mean new jobs.
"""

import getpass
import os
import time
import zlib
from collections.abc import Callable

import msgspec

from sennit.formats.sums.inputs import File, identity
from sennit.system import processes

KEY = "request"


class Request(msgspec.Struct):
    id: str
    time: str
    node: str
    user: str
    root: str = ""
    limits: str = ""  # under which `jobs` were made
    jobs: list[list[File]] = []  # one whose files have all gone is empty

    @classmethod
    def of(cls, data: bytes | None) -> Request:
        if data:
            return msgspec.msgpack.decode(zlib.decompress(data), type=cls)
        now = time.strftime("%F %T UTC", time.gmtime())
        return cls(os.urandom(16).hex().upper(), now, processes.host(), getpass.getuser())

    def encode(self) -> bytes:
        return zlib.compress(msgspec.msgpack.encode(self), 1)

    def with_files(
        self, files: list[File], limits: str, divide: Callable[[list[File]], list[list[File]]]
    ) -> Request:
        jobs = []
        if self.jobs and limits == self.limits:
            left = {identity(it): it for it in files}
            jobs = [
                [left.pop(key) for key in map(identity, job) if key in left] for job in self.jobs
            ]
            files = list(left.values())
        return msgspec.structs.replace(
            self, limits=limits, jobs=jobs + (divide(files) if files else [])
        )
