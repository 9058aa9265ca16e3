"""The training job again, in one process, with no Spark and none of the job's code."""

import math

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss, top_k_accuracy_score
from sklearn.preprocessing import StandardScaler


def digits_curves(epochs, batch_size, seed=0):
    """Return {(summary, tag): {step: value}}, as the job should log it."""
    x, y = load_digits(return_X_y=True)
    shuffled = np.random.default_rng(seed).permutation(len(y))
    held_out, train = shuffled[: len(y) // 5], shuffled[len(y) // 5 :]
    x = StandardScaler().fit(x[train]).transform(x)
    random = np.random.default_rng(seed)
    w1, w2 = random.normal(0, 1 / 8, (64, 64)), random.normal(0, 1 / 8, (64, 10))
    b1, b2 = np.zeros(64), np.zeros(10)
    velocities = [0, 0, 0, 0]
    curves, step = {}, 0

    def predict(rows):
        hidden = (x[rows] @ w1 + b1).clip(min=0)
        odds = np.exp(hidden @ w2 + b2)
        return hidden, odds / odds.sum(axis=1, keepdims=True)

    def record(summary, tag, value):
        curves.setdefault((summary, tag), {})[step] = value

    for epoch in range(epochs):
        order = np.random.default_rng([seed, epoch + 1]).permutation(train)
        rate = 0.1 * 0.9**epoch
        for rows in np.array_split(order, math.ceil(len(train) / batch_size)):
            step += 1
            hidden, p = predict(rows)
            record("train", "Loss", log_loss(y[rows], p, labels=range(10)))
            record("train", "LearningRate", rate)
            error = (p - np.eye(10)[y[rows]]) / len(rows)
            back = np.where(hidden > 0, error @ w2.T, 0)
            slopes = [x[rows].T @ back, back.sum(0), hidden.T @ error, error.sum(0)]
            velocities = [0.9 * v + slope for v, slope in zip(velocities, slopes, strict=True)]
            for parameter, velocity in zip([w1, b1, w2, b2], velocities, strict=True):
                parameter -= rate * velocity
        _, p = predict(held_out)
        record("validation", "Loss", log_loss(y[held_out], p))
        for k in (1, 5):
            record("validation", f"Top{k}Accuracy", top_k_accuracy_score(y[held_out], p, k=k))
    return curves
