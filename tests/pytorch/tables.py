"""Holds vrgnn's work on tables to pandas and scikit-learn, and runs the commands of docs/guide.md.

Usage: python tests/pytorch/tables.py PATH/TO/vrgnn
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import metrics
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

ROOT = Path(__file__).resolve().parents[2]


def vrgnn(arguments: str, status: int = 0) -> dict:
    command = ["vrgnn", *arguments.split(), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status, f"vrgnn {arguments}: {done.stderr}"
    return json.loads(done.stdout.splitlines()[-1])


def assert_close(found: float, expected: float, name: str) -> None:
    assert abs(found - expected) <= 1e-5 * max(1, abs(expected)), f"{name}: {found}, not {expected}"


def prepared(week: str, training: pd.DataFrame) -> pd.DataFrame:
    """The guide's features, as a user of pandas would make them."""
    accounts = pd.read_csv(f"bank/{week}/accounts.csv", index_col="account")
    payments = pd.read_csv(f"bank/{week}/payments.csv")
    features = accounts[["age", "balance"]].fillna(training.age.mean())
    for end in ("payer", "payee"):
        summary = payments.groupby(end).amount.agg(["count", "sum", "mean", "max"])
        features = features.join(summary.add_prefix(end)).fillna(0)
    features["no_age"] = accounts.age.isna()
    for column in ("country", "device"):
        for value in sorted(training[column].unique()):
            features[f"{column}_{value}"] = accounts[column] == value
    return features.astype(float)


def check_guide() -> None:
    os.symlink(ROOT / "examples", "examples")
    commands = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/guide.md").read_text(), re.DOTALL)
    subprocess.run(["sh", "-ec", "".join(commands)], check=True, stdout=subprocess.DEVNULL)
    found = pd.read_parquet("bank/all.parquet").set_index("node").p_1
    top = pd.read_csv("bank/suspects.csv")
    assert len(top) == 100 and np.allclose(top.p_1, found.nlargest(100))
    assert "Precision and recall of class 1" in Path("bank/run/report.html").read_text()

    accounts = pd.read_csv("bank/this-week/accounts.csv", index_col="account")
    split = np.repeat(["train", "val", "test"], [7200, 2400, 2400])
    training = accounts[split == "train"]
    for week in ("this-week", "next-week"):
        nodes = prepared(week, training)
        if week == "this-week":
            nodes = nodes.assign(label=accounts.fraud, split=split)
        nodes.to_csv("nodes.csv")
        vrgnn(f"import --edges bank/{week}/payments.csv --nodes nodes.csv --out {week}")
    vrgnn("train this-week --out pandas-run")
    vrgnn("predict pandas-run next-week --probabilities --out pandas.csv")
    expected = pd.read_csv("pandas.csv", index_col="node").p_1
    truth = pd.read_csv("bank/truth.csv", index_col="account").fraud
    ours, theirs = (
        metrics.average_precision_score(truth, p[truth.index]) for p in (found, expected)
    )
    print(f"average precision on the new accounts: {ours:.4f}, and through pandas {theirs:.4f}")
    assert theirs > 0.5 and abs(ours - theirs) <= 0.02


def check_readers() -> None:
    """The guide's second job, against a linear model on the titles that each reader has read."""

    def titles_read(month: str) -> pd.Series:
        articles = pd.read_csv(f"paper/{month}/articles.csv")
        visits = pd.read_csv(f"paper/{month}/visits.csv").merge(articles)
        return visits.groupby("reader_id").title.agg(" ".join)

    labels = pd.read_csv("paper/may/readers.csv", index_col="reader_id").cancelled
    truth = pd.read_csv("paper/truth.csv", index_col="reader_id").cancelled
    may = titles_read("may")
    june = titles_read("june")
    linear = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(may, labels[may.index])
    theirs = metrics.roc_auc_score(truth[june.index], linear.predict_proba(june)[:, 1])
    found = pd.read_csv("paper/june.csv", index_col="node").p_1
    assert sorted(found.index) == sorted(truth.index)
    ours = metrics.roc_auc_score(truth, found[truth.index])
    print(f"ROC-AUC on the new readers: {ours:.4f}, and of a linear model on a join {theirs:.4f}")
    assert theirs > 0.8 and ours >= theirs - 0.02


def trained(y: np.ndarray, x: np.ndarray, flags: str = "") -> np.ndarray:
    """Trains without edges on rows that repeat, so that scores tie. Gives the outputs."""
    ids = np.arange(len(y))
    split = {"train_idx": ids[:300], "val_idx": ids[300:600], "test_idx": ids[600:]}
    np.savez("g.npz", edge_index=np.array([[0], [1]]), x=x, y=y, **split)
    vrgnn(f"import g.npz {flags} --out g --force")
    vrgnn("train g --model mlp --hidden 8 --epochs 20 --out run --force")
    vrgnn("predict run g --out outputs.npy")
    return np.load("outputs.npy").astype(float)


def check_metrics() -> None:
    random = np.random.default_rng(0)
    x = random.integers(0, 3, size=(900, 3)).astype(np.float32)
    noisy = x + random.normal(size=x.shape)
    test = slice(600, None)

    def check(metric: str, expected: float) -> dict:
        record = vrgnn(f"evaluate run g --metric {metric}")
        assert_close(record["test"], expected, metric)
        return record

    y = noisy.argmax(1)
    logits = trained(y, x)[test]
    probabilities = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    check("macro-f1", metrics.f1_score(y[test], logits.argmax(1), average="macro"))
    check("average-precision", metrics.average_precision_score(y[test], probabilities))

    y = (noisy > 1.5).astype(int)
    logits = trained(y, x)[test]
    check("accuracy", metrics.accuracy_score(y[test], logits > 0))
    check("entry-accuracy", 1 - metrics.hamming_loss(y[test], logits > 0))
    check("macro-f1", metrics.f1_score(y[test], logits > 0, average="macro"))
    check("average-precision", metrics.average_precision_score(y[test], logits))

    # The rarer class is the first.
    y = (noisy[:, 0] < 2.3).astype(int)
    trained(y, x)
    vrgnn("predict run g --probabilities --out p.parquet")
    p, positive = pd.read_parquet("p.parquet").p_0.to_numpy(), y == 0
    assert len(set(p[test])) <= 27
    record = check("average-precision", metrics.average_precision_score(positive[test], p[test]))
    precision, recall, thresholds = metrics.precision_recall_curve(positive[300:600], p[300:600])
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-30)
    threshold = np.float32(record["threshold"]["probability"])
    assert_close(f1[:-1][thresholds == threshold].item(), f1.max(), "the threshold")
    expected = metrics.f1_score(positive[test], p[test] >= threshold)
    assert_close(record["threshold"]["test"]["f1"], expected, "the threshold's F1")
    last = np.sort(p[test])[-50]
    above, tied = positive[test][p[test] > last], positive[test][p[test] == last]
    expected = (above.sum() + (50 - len(above)) * tied.mean()) / 50
    assert_close(record["precision_at"]["test"]["50"], expected, "precision at 50")

    y = (noisy[:, :2] * [100, 0.5] - [400, 0]).astype(np.float32)
    outputs = trained(y, x, "--regression")[test]
    check("r2", metrics.r2_score(y[test], outputs))
    check("mae", metrics.mean_absolute_error(y[test], outputs))
    check("rmse", metrics.root_mean_squared_error(y[test], outputs))


def check_quantiles() -> None:
    """The model's line must give each training value the normal score of its rank."""
    x = np.random.default_rng(1).lognormal(0, 3, size=(2000, 2)).astype(np.float32)
    x[:, 1] = x[:, 1] > 1
    ids = np.arange(2000)
    np.savez("q.npz", edge_index=np.array([[0], [1]]), x=x, y=ids % 2, train_idx=ids)
    vrgnn("train q.npz --normalize quantile --epochs 1 --out quantiles")
    file = Path("quantiles/model.safetensors").read_bytes()
    header = json.loads(file[8 : 8 + int.from_bytes(file[:8], "little")])
    [line] = json.loads(header["__metadata__"]["vrgnn"])["scaling"]["columns"]
    expected = stats.norm.ppf((stats.rankdata(x[:, 0]) - 0.5) / 2000)
    assert np.abs(np.interp(x[:, 0], line["values"], line["normals"]) - expected).max() < 0.06


def check_parquet() -> None:
    def edges_by_id(nodes: str, status: int = 0) -> list:
        record = vrgnn(
            f"import --edges e.parquet --nodes {nodes} --directed --out p --force", status
        )
        if status:
            return [record["message"]]
        vrgnn("export p --out arrays --force")
        x = np.load("arrays/x.npy")
        assert x.shape == (4, 1)
        return sorted(x[np.load("arrays/edge_index.npy").T, 0].tolist())

    pd.DataFrame({"source": [1, 3], "target": [2, 1]}).to_parquet("e.parquet")
    expected = [[1.5, 2.5], [3.5, 1.5]]
    nodes = pd.DataFrame({"f": [1.5, 2.5, 3.5, 4.5]}, index=pd.RangeIndex(1, 5))
    nodes.to_parquet("unnamed.parquet")
    nodes.rename_axis("account").to_parquet("named.parquet")
    nodes = nodes.reset_index(names="id")
    nodes.assign(id=[Decimal(f"{id}.00") for id in nodes.id]).to_parquet("decimal.parquet")
    Path("parts.parquet").mkdir()
    Path("parts.parquet/_SUCCESS").touch()
    for part in range(2):
        nodes[2 * part :][:2].to_parquet(f"parts.parquet/part-{part}.parquet", index=False)
    for name in ("unnamed", "named", "decimal", "parts"):
        assert edges_by_id(f"{name}.parquet") == expected, name
    vector = {"type": 1, "size": 1, "indices": [0], "values": [0.5]}
    nodes.assign(features=[vector] * 4).to_parquet("spark.parquet")
    assert "Spark ML vector" in edges_by_id("spark.parquet", status=1)[0]

    days = pd.to_datetime(["2024-05-01", "2023-01-01", "2024-01-01", "2022-01-01"])
    for old in (False, True):
        dated = nodes.assign(label=[0, 1, 0, 1], day=days)
        dated.to_parquet("dated.parquet", use_deprecated_int96_timestamps=old)
        assert edges_by_id("dated.parquet --split-by day --split-shares 50,25,25") == expected
        assert np.load("arrays/train_idx.npy").tolist() == [1, 3]


def check_shop() -> None:
    """The guide's third job, against each customer's best sellers that they have not bought."""
    orders, truth = (pd.read_csv(f"shop/{name}.csv") for name in ("orders", "truth"))
    found = pd.read_csv("shop/next.csv").rename(columns={"node": "customer", "target": "product"})
    assert len(found) == 20 * len(truth) and found.merge(orders).empty
    best_sellers = orders["product"].value_counts().index
    bought = orders.groupby("customer")["product"].agg(set)
    theirs = np.mean(
        [
            product in [it for it in best_sellers[:50] if it not in bought[customer]][:20]
            for customer, product in truth.itertuples(index=False)
        ]
    )
    ours = len(found.merge(truth)) / len(truth)
    print(f"recall of the next purchases: {ours:.4f}, and by the best sellers {theirs:.4f}")
    assert ours > 0.35 and ours > 4 * theirs
    alike = pd.read_csv("shop/alike.csv")
    assert (alike.node.str[:3] == alike.target.str[:3]).mean() > 0.9
    assert len(pd.read_csv("shop/scores.csv")) == len(truth)


if __name__ == "__main__":
    folders = [Path(sys.argv[1]).resolve().parent, Path(sys.executable).parent, os.environ["PATH"]]
    os.environ["PATH"] = os.pathsep.join(map(str, folders))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["VRGNN_HOME"] = folder
        of_guide = (check_guide, check_readers, check_shop)
        for check in (check_parquet, check_metrics, check_quantiles, *of_guide):
            check()
            print(f"ok {check.__name__}")
