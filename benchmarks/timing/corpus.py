"""Seeded, model-written memories and queries, and their vectors, which are embedded once."""

import hashlib
import random
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from memadapters.embedders.base import Vectors
from memadapters.embedders.onnx import OnnxEmbedder

CACHE = Path(__file__).parents[2] / ".cache" / "speed"
LARGEST = 100_000
MEMORIES_PER_SMALL_USER = 100

_WORDS = {
    "name": "Amara, Ben, Chen, Dalia, Emeka, Farid, Greta, Hana, Ivan, Jorge, Kiri, Lena, Mateo, Nadia, "
    "Omar, Priya, Quinn, Rosa, Sven, Tariq, Uma, Vera, Wei, Ximena, Yusuf, Zofia",
    "relation": "sister, brother, neighbour, manager, cousin, dentist, landlord, niece, coach, "
    "flatmate, aunt",
    "city": "Lisbon, Osaka, Nairobi, Denver, Krakow, Lima, Hanoi, Glasgow, Accra, Perth, Tbilisi, Montreal, "
    "Seville, Pune, Bergen, Austin, Cairo, Porto, Busan, Quito, Leeds, Tallinn, Recife, Izmir",
    "food": "ramen, lentil soup, sourdough, ceviche, dumplings, paella, falafel, mushroom risotto, oysters, "
    "peanut stew, goat cheese, kimchi, tacos, apple pie, smoked trout, biryani, gnocchi, mango sorbet",
    "hobby": "bouldering, watercolour, chess, birdwatching, salsa, pottery, trail running, the cello, "
    "baking, kayaking, astronomy, knitting, film photography, beekeeping, fencing, woodworking, improv, "
    "sailing",
    "job": "nurse, surveyor, translator, electrician, data analyst, chef, pilot, librarian, vet, architect, "
    "paralegal, bus driver, pharmacist, game designer, florist, auditor, welder, history teacher",
    "thing": "bicycle, laptop, espresso machine, piano, camper van, dishwasher, telescope, sewing machine, "
    "standing desk, drone, boiler, record player, tent, motorbike, aquarium, printer, lawn mower",
    "topic": "remote work, nuclear power, rent control, index funds, homework, electric cars, fasting, "
    "open source, space travel, public libraries, tipping, four-day weeks, modern art, city cycling",
    "project": "tax return, thesis, kitchen renovation, grant proposal, wedding speech, database migration, "
    "podcast, visa application, sales forecast, short story, garden plan, mobile app, lab report",
    "tool": "Python, spreadsheets, Rust, paper notes, PostgreSQL, a whiteboard, LaTeX, voice memos, Blender",
    "ailment": "asthma, migraines, a bad knee, insomnia, diabetes, hay fever, back pain, vertigo, eczema",
    "month": "January, February, March, April, May, June, July, August, September, October, "
    "November, December",
    "day": "Monday, Tuesday, Wednesday, Thursday, Friday, Saturday, Sunday",
    "feeling": "dull, wonderful, overrated, calming, too expensive, exhausting, underrated, confusing, fun",
    "number": ", ".join(map(str, range(2, 40))),
}
_MEMORIES = """Her {relation} {name} works as a {job} in {city}.
Tried {food} in {city} last {month} and found it {feeling}.
Practises {hobby} with {name} every {day}.
Bought a used {thing} from {name} in {month}.
Thinks that {topic} is {feeling}, and argues about it with {name} the {relation}.
Has to finish the {project} by {month} {number}.
Prefers {tool} for the {project}, because {name} finds it {feeling}.
Spent {number} years as a {job} before moving to {city}.
Is saving for a {thing} and a trip to {city} in {month}.
Cooks {food} for {name} on {day} evenings.
The {thing} broke down {number} days after the {relation} borrowed it.
Wants to take up {hobby} once the {project} is done in {month}.
Met {name}, a {job}, through {hobby}.
Read {number} articles on {topic} while working on the {project}.
Gave up {hobby} for {number} weeks in {month} because of {ailment}.
Will give a talk on {topic} in {city} on a {day}.
His {relation} {name} says that {hobby} is {feeling}.
Asked how to repair a {thing} with {name} before {month}.
Likes {food} more than {food}, unlike {name}.
Must never be served {food}, which made the {ailment} worse in {city}.""".splitlines()
_QUERIES = """What should I cook for {name} on {day}?
Plan {number} days in {city} in {month} for me.
Is {topic} a good idea for a {job}?
How do I get better at {hobby} before {month}?
Help me finish the {project} with {tool} by {day}.
Which {thing} should I buy for my {relation}?
What gift would {name} like in {month}?
Where can I find good {food} in {city}?
Can I keep doing {hobby} with {ailment}?
What does a {job} earn in {city}?""".splitlines()


def _distinct(templates: Sequence[str], count: int, seed: int) -> list[str]:
    rng, words = random.Random(seed), {slot: choices.split(", ") for slot, choices in _WORDS.items()}
    texts: dict[str, None] = {}
    while len(texts) < count:
        texts[re.sub(r"{(\w+)}", lambda slot: rng.choice(words[slot[1]]), rng.choice(templates))] = None
    shuffled = list(texts)
    rng.shuffle(shuffled)
    return shuffled


@cache
def memories() -> list[str]:
    return _distinct(_MEMORIES, LARGEST, seed=1)


def queries(count: int) -> list[str]:
    return _distinct(_QUERIES, count, seed=2)


@cache
def digest() -> str:
    return hashlib.sha256("\n".join(memories()).encode()).hexdigest()[:12]


@cache
def vectors() -> Vectors:
    path = CACHE / f"vectors-{digest()}.npy"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path.with_suffix(".tmp.npy"), OnnxEmbedder().embed(memories()))
        path.with_suffix(".tmp.npy").replace(path)
    return np.load(path)


def users(size: int, shape: str) -> dict[str, range]:
    """Each user's positions in the corpus."""
    step = size if shape == "one" else MEMORIES_PER_SMALL_USER
    return {f"user{start // step}": range(start, start + step) for start in range(0, size, step)}
