"""Writes made-up readers, articles and visits for docs/guide.md: those of May, and of June.

    python reader_tables.py FOLDER

A reader who comes mostly for gossip is likely to cancel. June's export has only new readers and new
articles, some new words, its columns in another order, and no labels; `truth.csv` has those.
"""

import random
import sys
from pathlib import Path

from fraud_tables import Row, write

READERS = 3_000
ARTICLES = 600
NEWS = "budget election council rail fares court strike harvest housing treaty schools tax"
GOSSIP = "royal wedding photos star diet secret party divorce fashion island rumour baby"
FILLER = "the a of and in new ten why after this week city big last first"


def month(number: int, draw: random.Random) -> tuple[list[Row], list[Row], list[Row]]:
    """Its readers, articles and visits. Each month's ids follow on from the last's."""
    articles: list[Row] = []
    by_section: list[list[int]] = [[], []]
    for article in range(number * ARTICLES + 1, (number + 1) * ARTICLES + 1):
        is_gossip = draw.random() < 0.4
        words = draw.sample((GOSSIP if is_gossip else NEWS).split(), 2)
        words += draw.sample(FILLER.split() + ["summer", "heatwave"] * number, 3)
        draw.shuffle(words)
        articles.append({"article_id": article, "title": " ".join(words).capitalize()})
        by_section[is_gossip].append(article)

    readers: list[Row] = []
    visits: list[Row] = []
    for reader in range(number * READERS + 1, (number + 1) * READERS + 1):
        gossip_share = draw.betavariate(0.6, 1)
        plan = draw.choice(["monthly", "yearly"])
        chance = gossip_share**2 * (1 if plan == "monthly" else 0.8)
        cancelled = int(draw.random() < chance)
        age = draw.randint(18, 80)
        readers.append({"reader_id": reader, "age": age, "plan": plan, "cancelled": cancelled})
        for _ in range(draw.randint(4, 12)):
            article = draw.choice(by_section[draw.random() < gossip_share])
            visits.append({"reader_id": reader, "article_id": article})
    return readers, articles, visits


def main(folder: Path) -> None:
    draw = random.Random(0)
    readers, articles, visits = month(0, draw)
    write(folder / "may/readers.csv", readers, "reader_id age plan cancelled")
    write(folder / "may/articles.csv", articles, "article_id title")
    write(folder / "may/visits.csv", visits, "reader_id article_id")
    readers, articles, visits = month(1, draw)
    write(folder / "june/readers.csv", readers, "plan reader_id age")
    write(folder / "june/articles.csv", articles, "title article_id")
    write(folder / "june/visits.csv", visits, "article_id reader_id")
    write(folder / "truth.csv", readers, "reader_id cancelled")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
