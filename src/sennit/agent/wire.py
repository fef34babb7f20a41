"""Gossip on the network: datagrams, encrypted and authenticated with the shared key."""

import contextlib
import hmac
import os
import re
import socket
from collections.abc import Iterable, Iterator

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from sennit.agent.gossip import Address, Letter, Message
from sennit.model.errors import UsageError

SHORTEST_KEY, LONGEST_KEY = 32, 1 << 20
_PROTOCOL = b"sennit gossip 1"
_SALT = 16
_NONCE = bytes(12)
_MOST_AT_ONCE = 200  # datagrams, so that a flood cannot stop the heartbeat
_DECODER = msgspec.msgpack.Decoder(Message)


def read_key(file: str) -> bytes:
    """An editor may add a line break or a byte-order mark, and the key stays the same."""
    cure = f"Make one with: (umask 077; head -c 32 /dev/urandom | base64 > {file})"
    try:
        with open(file, "rb") as opened:
            secret = opened.read(LONGEST_KEY + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the key {file}: {error.strerror}. {cure}") from None
    if re.fullmatch(rb"\xff\xfe(?:[\s!-~]\0)+", secret):  # as PowerShell's > writes it
        raise UsageError(f"The key {file} is UTF-16 text. Save the file as UTF-8.")
    bare = secret.removeprefix(b"\xef\xbb\xbf").strip().replace(b"\r\n", b"\n")
    secret = bare if bare.isascii() else secret
    if not SHORTEST_KEY <= len(secret) <= LONGEST_KEY:
        raise UsageError(f"The key {file} must have from 32 bytes to 1 MB. {cure}")
    return secret


class Seal:
    """Each message has a key of its own, so no nonce is ever used twice."""

    def __init__(self, secret: bytes) -> None:
        self._key = hmac.digest(secret, _PROTOCOL, "sha256")

    def _cipher(self, salt: bytes) -> ChaCha20Poly1305:
        return ChaCha20Poly1305(hmac.digest(self._key, salt, "sha256"))

    def close(self, plain: bytes) -> bytes:
        salt = os.urandom(_SALT)
        return salt + self._cipher(salt).encrypt(_NONCE, plain, None)

    def open(self, datagram: bytes) -> Message | None:
        try:
            return _DECODER.decode(
                self._cipher(datagram[:_SALT]).decrypt(_NONCE, datagram[_SALT:], None)
            )
        except InvalidTag, ValueError, RecursionError, msgspec.DecodeError:
            return None


def parse_address(text: str, option: str) -> Address:
    found = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]+)):(\d{1,5})", text.strip(), re.ASCII)
    if not found or not 0 < int(found[3]) < 65536:
        raise UsageError(
            f"{option} takes HOST:PORT, as in login1:7420 or [::1]:7420, not {text!r:.80}."
        )
    return found[1] or found[2], int(found[3])


def show(address: Address) -> str:
    return "{}:{}".format(f"[{address[0]}]" if ":" in address[0] else address[0], address[1])


def resolve(names: Iterable[Address], family: int) -> tuple[list[Address], list[str]]:
    """Also returns those that have no address. It may block for long."""
    found: list[Address] = []
    unknown = []
    for name in names:
        flags = socket.AI_V4MAPPED if family == socket.AF_INET6 else 0
        try:
            answers = socket.getaddrinfo(*name, family, socket.SOCK_DGRAM, flags=flags)
            found += [(str(it[4][0]), name[1]) for it in answers]
        except OSError, UnicodeError:
            unknown.append(name[0])
    return found, unknown


class Wire:
    def __init__(self, listen: Address, secret: bytes) -> None:
        self._seal = Seal(secret)
        self.refused: dict[str, int] = {}  # datagrams that the key does not open, by sender
        try:
            family, *_, address = socket.getaddrinfo(*listen, type=socket.SOCK_DGRAM)[0]
            self.socket = socket.socket(family, socket.SOCK_DGRAM)
            self.socket.bind(address)
        except (OSError, UnicodeError) as error:
            raise UsageError(
                f"Cannot listen on {show(listen)}: {getattr(error, 'strerror', error)}. "
                "Give --listen an address of this machine, and a free UDP port."
            ) from None
        self.socket.setblocking(False)

    def send(self, letters: Iterable[Letter]) -> None:
        for address, message in letters:
            with contextlib.suppress(OSError):  # as good as lost on the way
                self.socket.sendto(self._seal.close(msgspec.msgpack.encode(message)), address)

    def receive(self) -> Iterator[Letter]:
        for _ in range(_MOST_AT_ONCE):
            try:
                datagram, (host, port, *_) = self.socket.recvfrom(65536)
            except OSError:
                return
            if message := self._seal.open(datagram):
                yield (host, port), message
            elif host in self.refused or len(self.refused) < 5:
                self.refused[host] = self.refused.get(host, 0) + 1
