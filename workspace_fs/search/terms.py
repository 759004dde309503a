"""Text as search terms. They are made here, in ASCII, so that a database only has to split on spaces."""

import hashlib
import re
import threading
import unicodedata
from functools import lru_cache

import Stemmer  # type: ignore[import-not-found]

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af"  # Thai, kana, Han and Hangul
_LETTER = rf"[^\W{_UNSPACED}]"
_TOKEN = re.compile(rf"[{_UNSPACED}]+|{_LETTER}++(?:[./-]{_LETTER}++)*")
_IS_UNSPACED = re.compile(rf"[{_UNSPACED}]").match
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_ACCENT = re.compile("[\u0300-\u036f]")
_LONGEST_TERM = 40
_MOST_QUERY_TERMS = 64
_FILLER_WORDS = """a about after again all also am an and any anything are as at be been before being both but by can
could d did do does doing during each everything for from had has have having he her hers him his how i if in into is
it its just ll m me might my of on or our out over re s she should so some such t than that the their them then there
these they this those to too up us ve very was we were what when where which while who whom whose why will with would
you your"""
_FILLERS = frozenset(_FILLER_WORDS.split())

_stemmer, _stemmer_lock = Stemmer.Stemmer("english", 0), threading.Lock()


def terms_of(text: str) -> list[str]:
    return [term for token in _tokens(text) for term in _terms(token)]


def query_terms(query: str) -> list[str]:
    """Distinct terms, without words such as "the" unless there is nothing else."""
    terms = telling_terms(query) or terms_of(query)
    return list(dict.fromkeys(terms))[:_MOST_QUERY_TERMS]


def telling_terms(text: str) -> list[str]:
    terms: list[str] = []
    for token in _tokens(text):
        if _IS_UNSPACED(token):
            terms += map(_ascii, _pairs(token) or token)
        elif token.lower() not in _FILLERS:
            terms += (term for term in _terms(token) if term not in _FILLERS or term == _terms(token)[0])
    return terms


def positions_of(terms: set[str], text: str) -> list[tuple[int, set[str]]]:
    """Where in `text` there are words with some of `terms`, and which."""
    return [(word.start(), held) for word in _TOKEN.finditer(text) if (held := terms.intersection(_terms(word[0])))]


def _tokens(text: str) -> list[str]:
    # An accent that is a character of its own, as in macOS file names, would end the word.
    return _TOKEN.findall(text if text.isascii() else _ACCENT.sub("", text))


def _terms(token: str) -> tuple[str, ...]:
    # Long tokens, such as base64, rarely recur and would make the cache huge.
    return _remembered(token) if len(token) <= _LONGEST_TERM else _split(token)


def _split(token: str) -> tuple[str, ...]:
    """`src/getUserById.py` gives the whole, each name in it, and each part of a name."""
    if _IS_UNSPACED(token):
        return tuple(map(_ascii, [*token, *_pairs(token)]))
    if not token.isascii():
        token = _ACCENT.sub("", unicodedata.normalize("NFKD", token))
    names = [_PART.findall(name) for name in re.split(r"[./-]", token)]
    parts = [part for name in names for part in name]
    words = ["".join(parts), *map("".join, names), *parts]
    with _stemmer_lock:
        stems = _stemmer.stemWords([word.casefold() for word in words if word])
    return tuple(dict.fromkeys(map(_ascii, stems)))


_remembered = lru_cache(maxsize=1 << 16)(_split)


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]


def _ascii(term: str) -> str:
    plain = term.isascii() and len(term) <= _LONGEST_TERM
    return term if plain else "0" + hashlib.blake2b(term.encode(), digest_size=5).hexdigest()
