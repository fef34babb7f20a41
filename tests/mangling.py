"""Seeded damage to texts and to plain data. SENNIT_TEST_SEEDS sets how many seeds are tried."""

import os
import re

SEEDS = range(int(os.environ.get("SENNIT_TEST_SEEDS", 2)))

_SCRAPS = [
    *"\"'`\\<>&;|$%#=,:.-_/()[]{}*?!~ \t\r\n\0",
    *["é", "²", "٣", "\xa0", "\u2028", "\ufeff", "😀", r"\ud800", r"\u0000", "&#0;", "&#10;"],
    *["", "0", "-1", "1.5", "1e999", "nan", "inf", "9" * 20, "9" * 400, "9" * 5000, "true", "null"],
]
ODD_VALUES = [
    *[None, True, False, 0, -1, 1, 2, 7, 8, 0.5, 2**31, 2**63, 10**400, float("inf"), float("nan")],
    *["", " ", "a", "/", "..", "a\0", "a\n", "\ud800", "%d", "9" * 400 + "G", "9" * 400 + "h"],
    *[[], {}, [[]], [None], [1], ["a"], [{}], {"a": None}, {"a": []}, {"1": {}}],
]


def mangled(text, chance):
    """With a few words or lines dropped, repeated, moved or replaced, or with its end cut off."""
    for _ in range(chance.choice([1, 1, 2, 4])):
        parts = re.findall(r"(?s)\w+|." if chance.random() < 0.8 else r".*\n?", text) or [""]
        at, other = chance.randrange(len(parts)), chance.choice(parts)
        scrap, own = chance.choice(_SCRAPS), parts[at]
        parts[at] = chance.choice([scrap, scrap, own + scrap, scrap + own, "", other, own * 2])
        text = "".join(parts[: at if chance.random() < 0.03 else None])
    return text


def mangled_bytes(data, chance):
    at = chance.randrange(len(data))
    return data[:at] + chance.randbytes(chance.randrange(3)) + data[at + chance.randrange(3) :]


def reshaped(value, chance, odd=ODD_VALUES):
    """A copy of nested lists and dicts, with one part dropped or replaced."""
    if not value or not isinstance(value, list | dict) or chance.random() < 0.1:
        return chance.choice(odd)
    copy = value.copy()
    key = chance.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    copy[key] = reshaped(copy[key], chance, odd)
    if chance.random() < 0.05:
        del copy[key]
    return copy
