"""The singular of an English noun."""

import re

# These end in "s" but name one thing, or lose their meaning without it.
_UNCHANGED = re.compile(
    r".*(ss|us|sis)|(sun|eye)?glasses|(up|down)?stairs|scissors|pliers|tongs|trousers|pants|jeans"
    r"|shorts|clothes|(head|ear)phones|binoculars|goggles|blinds|series|species|news|gas|canvas|atlas|lens|christmas"
    r"|thermos|cosmos|iris|axis|tennis|trellis|crossroads|barracks|premises|bellows|goods|.{,2}"
)
_IRREGULAR = {
    "people": "person", "children": "child", "men": "man", "women": "woman", "feet": "foot", "teeth": "tooth",
    "mice": "mouse", "geese": "goose", "oxen": "ox", "cacti": "cactus", "menus": "menu", "bureaus": "bureau",
    "busses": "bus", "antennae": "antenna",
}  # fmt: skip
# The first ending that fits is replaced.
_ENDINGS = [
    (r"(kni|wi)ves$", r"\1fe"),
    (r"(shel|lea|loa|hal|cal|wol|scar|hoo|whar)ves$", r"\1f"),
    (r"(police|fire|work|post|snow|sales)(wo)?men$", r"\1\2man"),
    (r"(^[pt]|neckt|cook|mov|hood|bean|brown|smooth|self)ies$", r"\1ie"),
    (r"ies$", "y"),
    (r"(tomat|potat|mang|her|volcan|domin|carg)oes$", r"\1o"),
    (r"(nich|quich|ach|^ax)es$(?<!beaches)(?<!peaches)(?<!coaches)(?<!roaches)", r"\1e"),
    (r"(ss|sh|ch|x|zz|^(?:mini)?bus|^gas|canvas|atlas|lens|cactus|campus|thermos|trellis)es$", r"\1"),
    (r"s$", ""),
]


def singular(word: str) -> str:
    """The singular of a lower-case word. A word that is no plural comes back unchanged."""
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    if _UNCHANGED.fullmatch(word) or not word.isascii():
        return word
    return next((re.sub(old, new, word) for old, new in _ENDINGS if re.search(old, word)), word)
