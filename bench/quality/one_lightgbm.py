"""The rival that a race must not lose to: one LightGBM, as a practitioner would set it up.

It has 31 or 127 leaves by the rows, stops on a holdout of 7%, and gets counts and out-of-fold
target means for columns of over 100 categories. It uses nothing of tabbench.
"""

import time

import lightgbm
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import TargetEncoder


def encode(train: pd.DataFrame, new: pd.DataFrame, target: np.ndarray, task: str) -> None:
    """Replace dates and text in both frames by what LightGBM takes."""
    for name in list(train):
        if pd.api.types.is_numeric_dtype(train[name]):
            continue
        if pd.api.types.is_datetime64_any_dtype(train[name]):
            train[name], new[name] = train[name].astype("int64"), new[name].astype("int64")
            continue
        known, asked = (frame[name].astype(str).fillna("") for frame in (train, new))
        counts = known.value_counts()
        if len(counts) <= 100:
            train[name] = pd.Categorical(known, counts.index)
            new[name] = pd.Categorical(asked.where(asked.isin(counts.index)), counts.index)
            continue
        encoder = TargetEncoder(target_type=task.replace("regression", "continuous"))
        means = encoder.fit_transform(known.to_frame(), target), encoder.transform(asked.to_frame())
        for frame, values, mean in zip((train, new), (known, asked), means, strict=True):
            frame[name] = values.map(counts).astype(float)
            frame[[f"{name} mean {n}" for n in range(mean.shape[1])]] = mean


def predictions(
    train: pd.DataFrame, new: pd.DataFrame, name: str, task: str, seconds: float, threads: int = 1
) -> pd.DataFrame:
    """Learn the column `name` for at most so long. Gives values, or a column for each class."""
    end, target = time.monotonic() + seconds, train[name].to_numpy()
    if task != "regression":
        target, classes = pd.factorize(train[name].astype(str), sort=True)
    train, new = train.drop(columns=name), new.drop(columns=name)
    np.random.seed(0)  # for the encoder's folds
    encode(train, new, target, task)
    train.columns = new.columns = [f"c{n}" for n in range(train.shape[1])]
    rows, held_out, labels, truth = train_test_split(train, target, test_size=0.07, random_state=0)
    losses: list[float] = []

    def stop(state: lightgbm.callback.CallbackEnv) -> None:
        losses.append(state.evaluation_result_list[0][2])
        if state.iteration > (best := int(np.argmin(losses))) + 50 or time.monotonic() > end:
            raise lightgbm.callback.EarlyStopException(best, state.evaluation_result_list)

    settings = {
        "objective": task,
        "num_class": len(classes) if task == "multiclass" else 1,
        "num_leaves": 127 if len(train) > 50_000 else 31,
        "learning_rate": 0.05,
        "lambda_l2": 1,
        "num_threads": threads,
        "verbose": -1,
    }
    learning, stopping = lightgbm.Dataset(rows, labels), lightgbm.Dataset(held_out, truth)
    booster = lightgbm.train(settings, learning, 3000, [stopping], callbacks=[stop])
    output = booster.predict(new, num_threads=threads)
    if task == "regression":
        return pd.DataFrame(output)
    return pd.DataFrame(np.c_[1 - output, output] if task == "binary" else output, columns=classes)
