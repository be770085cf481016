"""Reads one noun phrase, such as "the second large red office chair", from a list of tokens."""

from dataclasses import dataclass, field, replace
from itertools import takewhile

from panogs_ros.query import lexicon
from panogs_ros.query.plurals import singular
from panogs_ros.query.question import SPEAKER, Attribute, Phrase, Relation
from panogs_ros.query.tokens import Token, Words, key, split

_OPENERS = {"article", "other", "pronoun"}
_DESCRIBERS = {"ordinal", "place", *lexicon.ATTRIBUTES}
STARTS = {"word", "anything", "speaker", *_OPENERS, *_DESCRIBERS}
# After another noun these end a name: "wine glass", "blood orange".
_ALSO_NOUNS = {"glass", "orange", "stone", "brick", "square", "cream", "top", "wood", "center", "centre", "marble"}


@dataclass
class Mention:
    """A phrase that is still being read."""

    nouns: list[str] = field(default_factory=list)
    attributes: list[Attribute] = field(default_factory=list)
    relations: list[tuple[str, list["Mention"], bool]] = field(default_factory=list)  # kind, landmarks, negated
    ordinal: int | None = None
    purpose: str | None = None
    count: int | None = None
    pronoun: bool = False
    other: bool = False  # as in "another chair"
    plural: bool = False
    vague: bool = False  # as in "the comfy one" or "this object"

    def absorb(self, more: "Mention") -> None:
        """Adds what a later mention of the same object says."""
        if not self.nouns or (self.vague and more.nouns and not more.vague):
            self.nouns, self.vague = more.nouns, more.vague or (self.vague and not more.nouns)
        self.purpose, self.ordinal = self.purpose or more.purpose, self.ordinal or more.ordinal
        self.attributes += more.attributes
        self.relations += more.relations

    def is_like(self, earlier: "Mention") -> bool:
        """Whether this can be the earlier object again, as "the chair" can be "a black office chair"."""
        heads = [{noun.split()[-1] for noun in one.nouns} for one in (self, earlier)]
        return not self.other and (not all(heads) or self.vague or bool(heads[0] & heads[1]))

    def phrase(self, kin: Words = ()) -> Phrase:
        """The finished phrase. A landmark without a noun ("the other one") takes the nouns of its `kin`."""
        nouns = tuple(self.nouns) or kin
        relations = (
            Relation(kind, tuple(replace(one.phrase(nouns), count=one.count) for one in landmarks), negated)
            for kind, landmarks, negated in self.relations
        )
        attributes = tuple(dict.fromkeys(self.attributes))
        return Phrase(nouns, attributes, tuple(dict.fromkeys(relations)), self.ordinal, self.purpose)


def role_at(tokens: list[Token], index: int = 0) -> str:
    """The role of a token. Past the end of the list, the sentence has stopped."""
    return tokens[index].role if index < len(tokens) else "stop"


def read_mention(tokens: list[Token], names: dict[Words, str]) -> Mention:
    """Removes a noun phrase from the front of `tokens`."""
    mention, opened = Mention(), False
    if role_at(tokens) == "speaker":
        tokens.pop(0)
        return Mention([SPEAKER])
    while role_at(tokens) in _OPENERS:
        token, opened = tokens.pop(0), True
        mention.other |= token.role == "other"
        mention.count = lexicon.COUNTS.get(token.text, mention.count)
        if token.text in ("it", "they", "them", "itself") or (
            token.role == "pronoun" and role_at(tokens) not in STARTS
        ):
            return Mention(pronoun=True)
    run = _read_run(tokens)
    # The last word is the name even if it could describe something: "an orange", "a wine glass".
    is_noun = bool(run) and run[-1].text in _ALSO_NOUNS and (opened or any(one.role == "word" for one in run))
    if is_noun and role_at(tokens) != "anything":
        run[-1] = Token("word", run[-1].text, run[-1].text)
    for token in run:
        if token.role == "ordinal":
            mention.ordinal = int(token.value)
        elif token.role == "place":
            mention.relations.append((token.value, [], False))
        elif token.role != "word":
            mention.attributes.append(Attribute(token.role, token.value))
    words = [token.value for token in run if token.role == "word"]
    if _read_purpose(tokens, words, mention):
        return mention
    if role_at(tokens) == "anything" and tokens[0].text != "what":
        mention.vague = True
        ending = tokens.pop(0).text
        words += ["object"] if words else []
        if not run and ending != "one":  # "something red"
            while role_at(tokens) in lexicon.ATTRIBUTES:
                mention.attributes.append(Attribute(*tokens.pop(0)[:2]))
    elif role_at(tokens) == "anything":
        tokens.pop(0)
    if words:
        mention.plural = singular(words[-1]) != words[-1]
        mention.nouns = [_name(words, tokens, names)]
        if role_at(tokens) == "or" and role_at(tokens, 1) in ("word", "article"):
            tokens.pop(0)
            mention.nouns += read_mention(tokens, names).nouns
    return mention


def _read_run(tokens: list[Token]) -> list[Token]:
    """Removes the describing words and the name after them."""
    run: list[Token] = []
    while True:
        role, named = role_at(tokens), any(token.role == "word" for token in run)
        if (
            role == "word"
            or (role in _DESCRIBERS and not named)
            or role in lexicon.ATTRIBUTES
            or (role == "place" and tokens[0].text in _ALSO_NOUNS)
        ):
            run.append(tokens.pop(0))
        elif run and not named and role in ("and", "comma", "or") and role_at(tokens, 1) in lexicon.ATTRIBUTES:
            tokens.pop(0)  # "black and white", "big, red"
        else:
            return run
        if run[-1].role == "place" and run[-1].text.split()[0] in ("on", "in", "to", "at", "from"):
            return run  # "on the left" comes before no name


def _name(words: list[str], tokens: list[Token], names: dict[Words, str]) -> str:
    """The words as one singular name, together with an "of" that belongs to it, as in "bottle of water"."""
    whole = key(split(" ".join(words)))
    if " " not in words[-1]:  # a token of several words is a listed name, and has its spelling already
        words = [*words[:-1], singular(words[-1])]
    if words[-1] == "glasses" and words[-2:-1] in (["wine"], ["drinking"], ["beer"], ["water"]):
        words[-1] = "glass"
    ahead = [token.role if token.role == "word" else token.text for token in tokens[:3]]
    if ahead[:2] == ["of", "word"] or ahead in (["of", "a", "word"], ["of", "an", "word"]):
        while role_at(tokens) != "word":
            words.append(tokens.pop(0).text)
        while role_at(tokens) == "word":
            words.append(tokens.pop(0).value)
        return " ".join(words)
    return names.get(whole, " ".join(words))


def _read_purpose(tokens: list[Token], words: list[str], mention: Mention) -> bool:
    """Reads the rest of "something to sit on" or "a place where I can sleep" into `mention`, if one follows."""
    vague = role_at(tokens) == "anything" and not words
    if not vague and words not in (["place"], ["spot"], ["someplace"]):
        return False
    clause = takewhile(lambda token: token.role not in ("stop", "comma"), tokens[vague:])
    rest = [word for token in clause for word in token.text.split()]
    lead = 0
    while lead < len(rest) and rest[lead] in ("to", "for", "that", "where", "i", "we", "you", "can", "could", "used"):
        lead += 1
    if not {"to", "for", "can", "could"} & set(rest[:lead]) or rest[lead : lead + 1] in ([], ["the"], ["my"], ["be"]):
        return False
    # The purpose ends where a new relation starts, as in "to sit on | near the window".
    purpose: list[str] = []
    del tokens[:vague]
    while role_at(tokens) not in ("stop", "comma"):
        located = role_at(tokens) == "place" or (role_at(tokens) == "relation" and role_at(tokens, 1) in STARTS)
        if located and len(purpose) > lead:
            break
        purpose += tokens.pop(0).text.split()
    mention.purpose = " ".join(purpose[lead:]) or rest[lead]
    mention.nouns = lexicon.things_for(mention.purpose) or [f"something to {mention.purpose}"]
    return True
