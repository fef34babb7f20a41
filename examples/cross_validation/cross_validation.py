"""How well does an SVM diagnose breast cancer? A nested cross-validation, one task a fit."""

import asyncio
import functools
import itertools

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import sennit


@functools.cache  # tasks reuse their processes, so each process loads the data once
def data():
    return load_breast_cancer(return_X_y=True)


def classifier(features=10, cost=1.0):
    steps = {"scale": StandardScaler(), "select": SelectKBest(k=features), "svm": SVC(C=cost)}
    return Pipeline(list(steps.items()))


def shape():
    return data()[0].shape


def split(samples, *, folds):
    """Pairs of training and test samples."""
    pairs = StratifiedKFold(folds).split(samples, data()[1][samples])
    return [(samples[train], samples[test]) for train, test in pairs]


def accuracy(train, test, features, cost):
    x, y = data()
    return classifier(features, cost).fit(x[train], y[train]).score(x[test], y[test])


def by_scikit_learn(counts, *, costs, folds):
    """The whole study in one call, to compare with."""
    search = GridSearchCV(classifier(), {"select__k": counts, "svm__C": costs}, cv=folds)
    return cross_val_score(search, *data(), cv=folds).mean()


async def outer_fold(node: sennit.Node, train, test, grid):
    """Choose a classifier on the training samples alone, then test it."""
    inner = await node.add(split, train, name="split")
    fits = {point: [node.add(accuracy, *pair, *point) for pair in inner] for point in grid}
    scores = {point: np.mean(await asyncio.gather(*fits[point])) for point in grid}
    best = max(grid, key=scores.get)
    return await node.add(accuracy, train, test, *best, name="test"), *best


async def main(
    node: sennit.Node,
    *,
    folds: int = 5,
    costs: tuple[float, ...] = (0.1, 1.0, 10.0),
    stride: int = 1,
):
    samples, features = await node.add(shape, name="shape")
    counts = list(range(1, features + 1, stride))  # so the data decide how many tasks there are
    grid = list(itertools.product(counts, costs))
    reference = node.add(by_scikit_learn, counts, name="reference", priority=1)  # the longest

    pairs = await node.add(split, np.arange(samples), name="split")
    results = await asyncio.gather(
        *(node.add(outer_fold, *pair, grid, name=f"fold_{i}") for i, pair in enumerate(pairs))
    )
    lines = [
        f"fold {i}: accuracy {score:.4f} with {count} features and C={cost:g}"
        for i, (score, count, cost) in enumerate(results)
    ]
    lines.append(f"Cross-validated accuracy: {np.mean([it[0] for it in results]):.6f}")
    lines.append(f"scikit-learn's own:       {await reference:.6f}")
    report = "\n".join(lines)
    await node.write("accuracy.txt", report + "\n")
    print(report)
