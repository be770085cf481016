"""Splits a question into tokens, each of one or more words with a role in the grammar."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from panogs_ros.query import lexicon
from panogs_ros.query.lexicon import expand, things_for
from panogs_ros.query.plurals import singular

Words = tuple[str, ...]
_LONGEST = 8  # words in the longest entry of the lexicon
_CONTRACTIONS = {
    r"\b(it|that|there|what|where)'s\b": r"\1 is", r"\bcan't\b": "can not", r"n't\b": " not", r"'re\b": " are",
    r"\bi'm\b": "i am", r"'ll\b": " will", r"'d\b": " would", r"\bits(?= (a|an|the|on|in|next|not|to)\b)": "it is",
}  # fmt: skip


class Token(NamedTuple):
    """`role` is a key of the lexicon's grammar, a kind of attribute, or one of the roles in `_entries`, or "word"."""

    role: str
    value: str
    text: str


def split(text: str) -> Words:
    """Lower-case words, with "." for the end of a sentence and ";" for a pause inside one."""
    text = unicodedata.normalize("NFC", text).lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    for old, new in _CONTRACTIONS.items():
        text = re.sub(old, new, text)
    words: list[str] = []
    for word in re.findall(r"\d+\.\d+|\w+(?:['&-]\w+)*|[.!?,;:()&]", text):
        # "Left-hand" and "dark-blue" are grammar, but "check-in" is part of a name.
        words += word.split("-") if set(word.split("-")) <= _grammar_words() else [word]
    return tuple("." if word in ".!?" else ";" if word in ",;:()" else word for word in words)


def key(words: Words) -> Words:
    """What the singular and the plural of a name have in common."""
    words = tuple(part for word in words for part in word.split("-"))
    return (*words[:-1], *map(singular, words[-1:])) if "of" not in words else tuple(map(singular, words))


def spellings(names: Iterable[str]) -> dict[Words, str]:
    """Each name under its `key`."""
    return {key(split(name)): name for name in names}


@cache
def listed(entries: str) -> frozenset[Words]:
    """The entries of one of the lexicon's lists."""
    return frozenset(expand(entries))


@cache
def _built_in_names() -> dict[Words, str]:
    return spellings(" ".join(words) for words in expand(lexicon.NAMES))


@cache
def _entries() -> dict[Words, tuple[str, str]]:
    tables = {"relation": lexicon.RELATIONS, "place": lexicon.PLACES, "back reference": lexicon.BACK_REFERENCES}
    tables |= {"ordinal": lexicon.ORDINALS} | lexicon.ATTRIBUTES
    tables |= {role: {role: entries} for role, entries in lexicon.GRAMMAR.items()}
    return {
        words: (role, value)
        for role, table in tables.items()
        for value, entries in table.items()
        for words in expand(entries)
    }


@cache
def _grammar_words() -> frozenset[str]:
    return frozenset(word for words in _entries() for word in words)


def is_english(words: Words) -> bool:
    """False if there are more signs of another language than of English."""
    foreign = sum((word,) in listed(lexicon.FOREIGN) or not word.isascii() for word in words)
    # Other languages have short words like "a" and "in" too, so those are no evidence.
    return foreign <= sum((len(word) > 2 or word in ("of", "to")) and (word,) in _entries() for word in words)


def tokenise(words: Words, names: dict[Words, str]) -> list[Token]:
    """Takes the longest known sequence of words at each step. `names` comes from `spellings`, and wins a tie."""
    tokens: list[Token] = []
    longest, names = max([_LONGEST, *map(len, names)]), _built_in_names() | names
    while words:
        heads = [words[:count] for count in range(min(longest, len(words)), 0, -1)]
        head = next((one for one in heads if key(one) in names or _is_entry(one, words[len(one) :], names)), words[:1])
        if not tokens or tokens[-1].role in ("stop", "comma") or tokens[-1].text in ("and", "then"):
            command = next((one for one in heads if one in listed(lexicon.COMMANDS)), ())
            if len(command) >= len(head) + (key(head) in names) and words[len(command) :] not in ((), (".",)):
                words = words[len(command) :]
                continue
        text, words = " ".join(head), words[len(head) :]
        role, value = _entries().get(head, ("word", text))
        # A class called "orange" must not stop the word from being a colour in "orange chair".
        if key(head) in names and (len(head) > 1 or role in ("filler", "anything")):
            role, value = "word", names[key(head)]
        tokens.append(Token(role, value, text))
    return [_in_context(tokens, index) for index in range(len(tokens))]


def _is_entry(words: Words, rest: Words, names: dict[Words, str]) -> bool:
    """Whether the words are in the lexicon. "On the left" is not, where it is the start of "on the left desk"."""
    if words not in _entries():
        return False
    overlaps = (
        words[start:] + rest[: end + 1] for start in range(1, len(words)) for end in range(len(rest[:_LONGEST]))
    )
    if any(key(name) in names for name in overlaps):  # "the right of | way sign"
        return False
    name_follows = bool(rest) and not any(rest[:count] in _entries() for count in range(1, _LONGEST))
    return not (name_follows and _entries()[words][0] == "place" and words[0] in ("on", "in", "at", "to", "near", "by"))


def _in_context(tokens: list[Token], index: int) -> Token:
    """Settles the words that have two uses."""
    token = tokens[index]
    before = tokens[index - 1].role if index else "stop"
    after = tokens[index + 1] if index + 1 < len(tokens) else Token("stop", "", "")
    if token.role == "filler" and token.text.endswith("ing") and before in ("stop", "article") and after.role == "word":
        return Token("word", token.text, token.text)  # "a standing desk"
    if token.role == "filler" and index and tokens[index - 1].text in ("to", "for", "can", "could"):
        is_verb = bool(things_for(token.text))  # "something to sit on"
        return Token("word", token.text, token.text) if is_verb else token
    if token.role == before == "word" and token.text.endswith("ing") and after.text in ("the", "a", "an"):
        return Token("relation", "near", token.text)  # "the person crossing the street"
    if token.text == "right" and after.role == "relation":  # "right next to"
        return token._replace(role="filler")
    if token.text == "stands" and before in ("word", "pronoun", "which") and after.role in ("relation", "place"):
        return token._replace(role="filler")
    if token.text == "next" and before == "article":  # "the next door"
        return token._replace(role="ordinal", value="1")
    if token.text in ("nearest", "closest", "nearer", "closer") and after.role in ("article", "pronoun"):
        return token._replace(role="relation", value="nearest to")
    if token.text == "that" and before in ("stop", "relation"):
        return token._replace(role="pronoun")
    if token.role == "facing" and before == "stop":
        return token._replace(role="viewer facing")
    if token.text in ("from", "entering") and before == "stop":
        return token._replace(role="viewer at")
    return token
