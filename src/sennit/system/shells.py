"""Text that stays text in a shell of any family."""


def quote(word: str) -> str:
    """Within quotes, csh still expands a "!". It allows no line break there."""
    return "'" + word.replace("'", r"'\''").replace("!", r"'\!'") + "'"
