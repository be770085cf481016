"""The English words that questions are built from. Every other word is taken to be part of a thing's name.

In the lists, commas part the entries, "a|b" is either word, and "a?" is a word that may be left out.
"""

from itertools import product


def expand(entries: str) -> list[tuple[str, ...]]:
    """Every sequence of words that a list stands for."""
    choices = (
        [word.rstrip("?").split("|") + [""] * word.endswith("?") for word in entry.split()]
        for entry in entries.split(",")
    )
    return [tuple(filter(None, words)) for entry in choices for words in product(*entry)]


def _each(words: str) -> dict[str, str]:
    return {word.strip(): word for word in words.split(",")}


def _side_of(side: str) -> str:
    return f"to|on|at? the? immediate? {side} hand? side? of, to the {side} from"


def _side(side: str) -> str:
    return f"to|on|at|towards|toward the|your|my {side} hand? side?, on|to {side}, {side} hand? side?"


def _end(side: str) -> str:
    return (
        f"{side}most, {side} most, from the? {side}, far {side}, on|to|at the far|very|extreme {side} side?,"
        f"farthest|furthest|most|further|farther to|on? the? {side}, all the way to|on the {side}"
    )


# Relations that a landmark follows.
RELATIONS = {
    "near": "near|nearby|beside|by|alongside|at|against|around|touching|along|among|outside|surrounding|past,"
    "next|close|adjacent|near|attached|connected to, next, up against, surrounded by, on|to|at the|one side of,"
    "at|on|near|by the end|foot|head|edge|base of, in line with, next door to, off to? the side of,"
    "on|at the same side|wall as|of|with",
    "on": "on|upon|atop|onto, on? top of, on the top of",
    "under": "under|underneath|beneath|below",
    "above": "above|over, higher than",
    "in": "in|inside|within|into, inside of",
    "between": "in? between, in the middle between",
    "behind": "behind|beyond, in|at the? back|rear of",
    "in front of": "in|at|to? the? front of, infront of?, before, ahead of",
    "opposite": "opposite to|of|from?, across from?",
    "left of": _side_of("left"),
    "right of": _side_of("right"),
    "nearest to": "nearest|closest|nearer|closer to",
    "farthest from": "farthest|furthest|farther|further away? from|to, most distant from",
    "far from": "far? away from, far from",
    "in the middle of": "in|at the? middle|centre|center of",
    "in a corner of": "in|at|on|near the|a far|back|other|opposite? left|right? corner of",
    "with": "with|has|have|having|holding|holds|containing|contains|supporting|supports|wearing|carrying",
}
# Relations that need no landmark.
PLACES = {
    "on the left": _side("left"),
    "on the right": _side("right"),
    "leftmost": _end("left"),
    "rightmost": _end("right"),
    "in the middle": "in|at the? middle|centre|center, middle|central|centre|center",
    "in a corner": "in|at|near|into|by the|a far|back|other|opposite? left|right? corner, corner",
    "nearest": "nearest|closest|nearer|closer",
    "farthest": "farthest|furthest|farther|further away?, most distant, far",
    "ahead": "straight? ahead",
    "largest": "largest|biggest|larger|bigger",
    "smallest": "smallest|smaller|tiniest|littlest",
    "tallest": "tallest|taller",
    "shortest": "shortest|shorter",
    "longest": "longest|longer|widest|wider",
    "narrowest": "narrowest|narrower|thinnest|thinner",
    "highest": "highest|higher|topmost|uppermost|upper|top, at the top",
    "lowest": "lowest|lower|bottommost|bottom, at|on the bottom",
}
# Relations to the thing that was named before.
BACK_REFERENCES = {f"{side} of": f"to|on|at its|their {side} hand? side?" for side in ("left", "right")}
INVERSES = {
    "on": "carrying", "in": "containing", "under": "above", "above": "under", "left of": "right of",
    "right of": "left of", "behind": "in front of", "in front of": "behind", "opposite": "opposite",
    "far from": "far from", "farthest from": "far from",
}  # fmt: skip
_COLOURS = _each("black, white, red, orange, yellow, green, blue, purple, pink, brown") | {
    "grey": "grey|gray|silver|greyish|grayish|charcoal", "beige": "beige|tan|cream|khaki|ivory",
    "red": "red|reddish|maroon|burgundy|crimson", "blue": "blue|bluish|navy, navy blue",
    "green": "green|greenish", "yellow": "yellow|yellowish|golden|gold", "purple": "purple|violet",
    "brown": "brown|brownish", "white": "white|whitish, off white", "turquoise": "turquoise|teal|cyan",
}  # fmt: skip
_SHADES = {"dark": "dark|darker|darkest|deep", "light": "lighter|lightest|pale|bright|light"}
ATTRIBUTES = {
    "colour": _COLOURS
    | {"dark": "dark|darker|darkest", "light": "lighter|lightest|pale, light coloured|colored"}
    | {
        f"{shade} {name}": ",".join(f"{words} {entry}" for entry in entries.split(","))
        for shade, words in _SHADES.items()
        for name, entries in _COLOURS.items()
    },
    "material": _each("plastic, glass, leather, stone, concrete, brick, marble, ceramic, cardboard, wicker, rubber")
    | {"wooden": "wooden|wood", "metal": "metal|metallic|steel|aluminium|aluminum, stainless steel"}
    | {"fabric": "fabric|upholstered"},
    "motion": {"moving": "moving", "parked": "parked|stationary"},
    "size": _each("tall, short")
    | {"large": "large|big|huge", "small": "small|little|tiny", "long": "long|wide", "narrow": "narrow|thin"}
    | {"short": "short|low"},
    "shape": _each("oval, flat, curved, triangular")
    | {
        "square": "square, shaped like a square|cube",
        "round": "round|circular|cylindrical, cylinder|circle shaped",
        "rectangular": "rectangular|rectangle|oblong",
        "l-shaped": "l shaped",
    },
}
ORDINALS = {
    "1": "first|1st", "2": "second|2nd", "3": "third|3rd", "4": "fourth|4th", "5": "fifth|5th", "6": "sixth|6th",
    "7": "seventh|7th", "8": "eighth|8th", "9": "ninth|9th", "10": "tenth|10th", "-1": "last|final",
}  # fmt: skip
COUNTS = {"two": 2, "three": 3, "four": 4, "five": 5, "six": 6} | {str(count): count for count in range(2, 7)}
GRAMMAR = {
    "article": "the|a|an|some|any|all|every|each|my|your|our|his|her|both|several|many|single|only|its|their|either,"
    "two|three|four|five|six|seven|eight|nine|ten|2|3|4|5|6, all|one|both|any|each of",
    "other": "another|other|others|similar|identical|matching|same",
    "pronoun": "it|they|them|this|these|those|itself",
    "speaker": "me|us|you|i|we|here, the robot",
    "anything": "one|ones|thing|things|object|objects|item|items|something|anything|everything|somewhere|anywhere|what",
    "be": "is|are|was|were|be|been|seems|appears, has|have been, looks like, can be found|seen?",
    "there": "there is|are, you will|can|should? see|find",
    "which": "that|which|who|whose",
    "and": "and|&|but|also|while|whereas|then, as well as",
    "or": "or",
    "of": "of|for|to|than|from|as",
    "not": "not|no|never|neither|nor|non|except",
    "without": "without",
    "stop": ".",
    "comma": ";",
    "facing": "facing|faces, looking|pointing|pointed|turned|facing at|towards|toward",
    "viewer facing": "when|if|while|as|whilst you|i|we? are|am|were? standing|stand? and? directly? facing|face,"
    "when|if|while|as you|i|we? are|am|were? looking|look|staring at|towards|toward|out,"
    "you|i|we are|am? facing|face, face the",
    "viewer at": "when|if|while|as you|i|we? are|am|were? standing|stand|sitting|sit|seated at|by|in|on|near|behind,"
    "seen|viewed|looking from, with|if|when your|my back is? to|against,"
    "when|if|while|as|upon you|i|we? are? entering|enter,"
    "when|if|as you|i|we? walk|come|walking|coming in through|from?",
    "filler": "please|just|directly|immediately|very|really|quite|slightly|almost|somewhat|kind|sort|thanks|currently,"
    "located|placed|positioned|situated|sitting|sits|standing|lying|lies|laying|resting|rests|hanging|hangs|hung,"
    "mounted|pushed|tucked|leaning|kept|found|seen|shaped|coloured|colored|sized|does|do|being|correct|there,"
    "in colour|color|shape|size, made out? of|from, thank you, kind|sort|type of, when|if|partially|fully|mostly,"
    "much|would|should|will|must|color|colour|closely|exactly|approximately|roughly|about|again|too|so|um|uh,"
    "pair|couple|set|row|group|bunch|stack|pile|piece of, side by side, goes|appear|seem|sit|stood|put|stuck|visible,"
    "shaped|coloured|colored like a|an?, northern|southern|eastern|western,"
    "northeastern|northwestern|southeastern|southwestern",
}
# These are dropped from the start of a sentence, as long as something follows.
COMMANDS = (
    "please|hey|ok|okay|now|robot|;, can|could|would|will you, i|we want|need, i|we would like, you want|need,"
    "i|we|you am|are looking for, to? go|drive|navigate|move|walk|head|come|get|return back|over|up? to|towards|toward,"
    "to? go|drive|stop|wait and? find?, to? take|bring|lead|guide me|us to, to? show|get|bring|give|fetch|find me|us,"
    "to? find|locate|choose|select|fetch|grab|identify|approach|highlight|count|list|show|get|bring|pick, pick up|out,"
    "look|looking|search for|at, point to|at, tell me, where is|are?, where can|do i|we find?, which is|are?,"
    "is|are there, how many, do you|we see|have, can i|we"
)
# Nouns for a part of space. They name nothing that a map could find.
REGIONS = "side|edge|end|front|back|rear|way|direction|part|half|row|view|distance|position|top|bottom|rest"
# What one travels along. "On the left side of the road" is on the traveller's left.
WAYS = "road|street|path|lane|track|aisle|corridor|hallway|hall|sidewalk|pavement"
# Names that hold a word of the grammar, and must stay whole.
NAMES = (
    "right of way sign?, chest of drawers, no parking|entry|smoking|stopping sign, one way sign|street, stop sign|line,"
    "first aid kit|box, white|black board, high chair, orange juice|tree, red light camera, walk in closet|shower,"
    "built in closet|wardrobe|oven, all in one printer|computer, table|counter|desk|stove|lap|roof top, top hat,"
    "corner shop|store|flag, shopping|garden|community center|centre, left|right turn sign|arrow|lane, drive way,"
    "keep|turn left|right sign, pick up truck, go kart|cart, flat screen, glass|brick cutter, fork lift, town square,"
    "corner sofa|desk|cabinet|table, set top box, middle|high school, tank top, lost and found, low loader,"
    "watering|trash|garbage|soda|tin|spray|oil can, drive through, washer and dryer, salt and pepper, ping pong table,"
    "moving box|walkway, metal detector, concrete mixer, rubber band|duck"
)
ROOMS = (
    "kitchen|kitchenette|bathroom|restroom|washroom|bedroom|office|hallway|hall|corridor|lobby|garage|lounge|study,"
    "basement|attic|pantry|balcony|garden|yard|classroom|lab|laboratory|workshop|warehouse|foyer|nursery|cafeteria,"
    "living|dining|laundry|meeting|conference|storage|utility|break|waiting|server|bed|bath|guest room|area,"
    "parking lot, car park, loading dock|bay"
)
ROOM_SYNONYMS = {
    "bathroom": "restroom|washroom, bath area", "kitchen": "kitchenette", "living room": "lounge, living area",
    "hallway": "hall|corridor|foyer|lobby", "office": "study", "meeting room": "conference room|area, meeting area",
    "laundry room": "utility room|area, laundry area", "dining room": "dining area", "bedroom": "guest room",
    "storage room": "pantry, storage area",
}  # fmt: skip
# What a purpose mentions, and things that serve it. The first row that fits is used.
PURPOSES = {
    "throw|trash|dispose|discard|toss|rubbish|garbage|recycle": ("trash can",),
    "sit|sitting|seat": ("chair", "sofa", "bench", "stool"),
    "sleep|sleeping|lie|nap|rest": ("bed", "sofa"),
    "clothes|laundry": ("washing machine", "wardrobe"),
    "wash|washing|rinse": ("sink",),
    "bathe|shower|bath": ("shower", "bathtub"),
    "pee": ("toilet",),
    "cold|cool|chill|freeze": ("refrigerator",),
    "cook|cooking|heat|warm|bake": ("stove", "oven", "microwave"),
    "drink|drinking": ("cup", "bottle"),
    "write|writing|draw|drawing": ("whiteboard", "desk", "pen"),
    "read|reading": ("book",),
    "watch|watching": ("television", "monitor"),
    "type|typing": ("keyboard",),
    "call|calling": ("telephone",),
    "print|printing": ("printer",),
    "charge|charging|plug": ("power outlet",),
    "cut|cutting": ("knife", "scissors"),
    "dry|drying|wipe": ("towel",),
    "hang|hanging": ("coat rack", "hook"),
    "store|storing|keep": ("cabinet", "shelf", "box"),
    "work|working|eat|eating|put|set|place": ("table", "desk", "counter"),
    "light|lighting": ("lamp",),
    "exit|leave|out": ("door",),
    "fire": ("fire extinguisher",),
    "park|parking": ("parking space",),
}
# Common short words of other languages that are written in Latin letters. None of them is common in English.
FOREIGN = (
    "der|die|das|dem|den|ein|eine|einem|und|neben|auf|mit|im|zum|zur|ist|el|la|los|las|una|un|del|de|al|en|y|junto,"
    "le|les|une|du|des|sur|dans|est|et|il|di|sul|della|vicino|het|een|naast|op|uma|da|na|perto|och|ett"
)


def things_for(purpose: str) -> list[str]:
    """Things that serve a purpose, or none if it is not in the lexicon."""
    words = set(purpose.split())
    return next((list(nouns) for cues, nouns in PURPOSES.items() if words & set(cues.split("|"))), [])
