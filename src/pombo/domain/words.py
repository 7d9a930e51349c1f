"""Matching what someone typed in a search box, whatever its letter case, accents and word order."""

import unicodedata

_MAX_QUERY_CHARS = 300
# Unicode does not decompose these into a plain character and an accent.
_PLAIN = str.maketrans("øłđı’", "oldi'")


class Words:
    def __init__(self, query: str) -> None:
        self._words = set(_fold(query[:_MAX_QUERY_CHARS]).split())

    def are_in(self, *texts: str | None) -> bool:
        """Whether every word is part of one of the texts."""
        folded = _fold(" ".join(filter(None, texts)))
        return all(word in folded for word in self._words)


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text).casefold().translate(_PLAIN)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
