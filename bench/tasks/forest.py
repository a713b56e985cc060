"""A random forest as plain arrays, so that it can be stored, digested and evaluated without scikit-learn."""

from typing import Any

import numpy as np

from mbolab.bench import Array

Forest = dict[str, np.ndarray]


def flatten(fitted: Any) -> Forest:
    """The nodes of all trees of a `RandomForestRegressor`, numbered throughout. A leaf is its own child."""
    trees = [estimator.tree_ for estimator in fitted.estimators_]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.int64)
    children = np.concatenate([np.column_stack([tree.children_left, tree.children_right]) for tree in trees])
    return {
        "roots": roots,
        "children": np.where(children < 0, np.arange(len(children))[:, None], children + roots.repeat(sizes)[:, None]),
        "feature": np.concatenate([tree.feature.clip(0) for tree in trees]),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "value": np.concatenate([tree.value.ravel() for tree in trees]),
    }


def predict(forest: Forest, x: Array) -> Array:
    with np.errstate(over="ignore"):
        values = x.astype(np.float32)  # the precision in which the trees were split
    trees = len(forest["roots"])
    nodes = np.tile(forest["roots"], len(x))
    moving = np.arange(len(nodes))
    while len(moving):
        at = nodes[moving]
        right = values[moving // trees, forest["feature"][at]] > forest["threshold"][at]
        nodes[moving] = forest["children"][at, right.astype(int)]
        moving = moving[nodes[moving] != at]
    return forest["value"][nodes].reshape(len(x), trees).mean(axis=1)
