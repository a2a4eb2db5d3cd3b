"""Writes made-up accounts and payments for docs/guide.md: this week's, and next week's.

    python fraud_tables.py FOLDER

About 2% of the accounts are fraudulent. They are a little younger and richer than the rest, and
pay each other. Next week's export has new accounts, a new country, its columns in another order,
and no labels; `truth.csv` has those.
"""

import csv
import random
import sys
from datetime import date, timedelta
from pathlib import Path

ACCOUNTS = 12_000
NEW_ACCOUNTS = 3_000
COUNTRIES = ["de", "fr", "gb", "ng", "us", "vn"]

Row = dict[str, object]


def account(number: int, draw: random.Random) -> Row:
    fraud = draw.random() < 0.02
    countries = COUNTRIES + ["br"] * (number >= ACCOUNTS and draw.random() < 0.3)
    likelihoods = [4 if fraud and country in ("gb", "us") else 1 for country in countries]
    return {
        "account": f"A{number * 7919 % 1_000_003:07}",
        "opened": date(2024, 1, 1) + timedelta(days=number // 20),
        "country": draw.choices(countries, likelihoods)[0],
        "device": draw.choices(["app", "web", "api"], [3, 3, 3] if fraud else [6, 3, 1])[0],
        "age": "" if draw.random() < 0.1 else round(max(18, draw.gauss(33 if fraud else 42, 12))),
        "balance": round(draw.lognormvariate(7.5 if fraud else 7, 1.5), 2),
        "fraud": int(fraud),
    }


def payments(accounts: list[Row], payers: list[Row], draw: random.Random) -> list[Row]:
    ring = [row for row in accounts if row["fraud"]]
    rows: list[Row] = []
    for payer in payers:
        for _ in range(draw.randint(2, 6)):
            in_ring = payer["fraud"] and draw.random() < 0.6
            payee = draw.choice(ring if in_ring else accounts)
            amount = round(draw.lognormvariate(5.5 if in_ring else 4, 1), 2)
            rows.append({"payer": payer["account"], "amount": amount, "payee": payee["account"]})
    return rows


def write(path: Path, rows: list[Row], columns: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        table = csv.DictWriter(file, columns.split(), extrasaction="ignore")
        table.writeheader()
        table.writerows(rows)


def main(folder: Path) -> None:
    draw = random.Random(0)
    accounts = [account(number, draw) for number in range(ACCOUNTS + NEW_ACCOUNTS)]
    old, new = accounts[:ACCOUNTS], accounts[ACCOUNTS:]
    paid = payments(old, old, draw)
    write(folder / "this-week/accounts.csv", old, "account opened country device age balance fraud")
    write(folder / "this-week/payments.csv", paid, "payer amount payee")
    paid += payments(accounts, new, draw)
    write(folder / "next-week/accounts.csv", accounts, "balance age account device country opened")
    write(folder / "next-week/payments.csv", paid, "payee payer amount")
    write(folder / "truth.csv", new, "account fraud")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
