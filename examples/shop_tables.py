"""Writes a made-up shop's orders for docs/guide.md.

    python shop_tables.py FOLDER

A customer buys mostly from two aisles, and some products are far more popular than others. Each
customer's next purchase is not among the orders; `truth.csv` has those.
"""

import random
import sys
from pathlib import Path

from fraud_tables import Row, write

CUSTOMERS = 1_500
AISLES = 25
PRODUCTS_AN_AISLE = 40


def main(folder: Path) -> None:
    draw = random.Random(0)
    popularity = [1 / (5 + place) for place in range(PRODUCTS_AN_AISLE)]
    orders: list[Row] = []
    next_orders: list[Row] = []
    for customer in range(CUSTOMERS):
        aisles = draw.sample(range(AISLES), 2)
        bought: list[str] = []
        for _ in range(draw.randint(8, 20)):
            aisle = draw.choice(aisles) if draw.random() < 0.9 else draw.randrange(AISLES)
            [place] = draw.choices(range(PRODUCTS_AN_AISLE), popularity)
            bought.append(f"P{aisle:02}-{place:02}")
        rows: list[Row] = [{"customer": f"C{customer:04}", "product": it} for it in bought]
        orders += [row for row in rows if row != rows[-1]]
        next_orders.append(rows[-1])
    write(folder / "orders.csv", orders, "customer product")
    write(folder / "truth.csv", next_orders, "customer product")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
