"""The metrics by scikit-learn and float64 NumPy, on all batches at once."""

import numpy as np
from sklearn.metrics import f1_score, jaccard_score

from tests.losses.support import log_softmax
from tf_onehot.metrics import F1Score, IoU, Perplexity, SparseCategoricalAccuracy

AVERAGES = ["macro", "micro", "weighted", None]


def make_all(classes, k=2, **options):
    """By name. Predictions are logits."""
    return {
        "accuracy": SparseCategoricalAccuracy(**options),
        "top": SparseCategoricalAccuracy(k=k, **options),
        "perplexity": Perplexity(from_logits=True, **options),
        **{f"iou {x}": IoU(classes, average=x, **options) for x in AVERAGES},
        **{f"f1 {x}": F1Score(classes, average=x, **options) for x in AVERAGES},
    }


def expected(labels, logits, kept=True, weights=1.0, axis=-1, k=2, voids=()):
    """Their figures. Some position must be kept, and weigh something."""
    weights = np.broadcast_to(weights, labels.shape) * kept
    x = np.moveaxis(logits, axis, -1)[weights > 0].astype(np.float64)
    labels, weights = labels[weights > 0].astype(int), weights[weights > 0].astype(np.float64)
    order = np.argsort(-x, axis=1, kind="stable")
    logs = log_softmax(x)[np.arange(len(x)), labels]
    figures = {
        "accuracy": np.average(order[:, 0] == labels, weights=weights),
        "top": np.average((order[:, :k] == labels[:, None]).any(1), weights=weights),
        "perplexity": np.exp(-np.average(logs, weights=weights)),
    }
    seen = np.setdiff1d(np.union1d(labels, order[:, 0]), voids)
    for name, score in (("iou", jaccard_score), ("f1", f1_score)):
        for average in AVERAGES:
            figure = score(labels, order[:, 0], labels=seen, average=average, sample_weight=weights)
            if average is None:
                each = figure
                figure = np.full(x.shape[1], np.nan)
                figure[seen] = each
            figures[f"{name} {average}"] = figure
    return figures


def assert_figures(actual, wanted, error=1e-5):
    assert actual.keys() == wanted.keys()
    for name, figure in wanted.items():
        np.testing.assert_allclose(actual[name], figure, rtol=error, err_msg=name)
