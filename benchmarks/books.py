"""Time the work that code does on a long book: decoding it, cutting it into parts, and finding its towns.

    python benchmarks/books.py [BOOK] [--megabytes 5]

The book is generated, or else BOOK is repeated to that size. The run fails if no route could be published.
"""

import argparse
import random
import sys
import textwrap
import time
from datetime import date
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from activities.itinerary import gazetteer
from activities.itinerary.book import Book
from activities.itinerary.evidence import Inquiry
from activities.itinerary.stages import named_towns
from rules.itinerary.policy import project, shortfalls

TOWNS = (
    "Lisbon Évora Madrid Toulouse Lyon Turin Milan Vienna Prague Dresden Warsaw Riga Helsinki Stockholm "
    "Oslo Hamburg Bremen Amsterdam Brussels Paris London Bristol Dublin Glasgow"
)
WORDS = "the a road lantern rain we they walked slept slowly under over and but cold old house river night"


def generated(size):
    """Hard-wrapped prose in which no sentence repeats, so that late quotations are found late."""
    chance, towns, words, paragraphs, length = random.Random(0), TOWNS.split(), WORDS.split(), [], 0
    while length < size:
        town = towns[length * len(towns) // size]
        sentences = [" ".join(chance.choices(words, k=14)).capitalize() + "." for _ in range(6)]
        sentences.append(f'"It is day {len(paragraphs)}, and we are still in {town}," said Marta.')
        paragraphs.append(textwrap.fill(" ".join(sentences), 72))
        length += len(paragraphs[-1]) + 2
    return "\n\n".join(paragraphs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("book", nargs="?", type=Path)
    parser.add_argument("--megabytes", type=float, default=5)
    options = parser.parse_args()
    size = int(options.megabytes * 1e6)
    if options.book:
        once = textwrap.fill(Book(options.book.name, options.book.read_bytes()).text, 72) + "\n\n"
        text = (once * (size // len(once) + 1))[:size]
    else:
        text = generated(size)
    data = text.replace("\n", "\r\n").encode()

    marks = {"": time.perf_counter()}
    gazetteer.gazetteer(gazetteer.VILLAGES)
    marks["load villages (once a worker)"] = time.perf_counter()
    towns = gazetteer.gazetteer(gazetteer.TOWNS)
    marks["load towns (once, no model)"] = time.perf_counter()
    book = Book("book.txt", data)
    parts = book.parts()
    marks[f"cut {len(data) / 1e6:.1f} MB into {len(parts)} parts"] = time.perf_counter()
    findings = named_towns(Inquiry(book.work, book, towns, date.today())).findings
    marks[f"find {len(findings)} towns with no model"] = time.perf_counter()

    if faults := shortfalls(project(book.work, "counted", findings, {})):
        sys.exit(f"Error: {faults}")
    times = list(marks.values())
    for name, began, ended in zip(list(marks)[1:], times, times[1:], strict=False):
        print(f"{name:32}{ended - began:6.2f} s")
    print(f"{'in all':32}{times[-1] - times[0]:6.2f} s")


if __name__ == "__main__":
    main()
