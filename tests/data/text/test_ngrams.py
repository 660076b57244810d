"""Text as numbers by its n-grams, from the vectors to a saved model."""

import pickle

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

import tabbench as api
from helpers import make_reviews, make_table, only_run, tabbench
from tabbench.data.preprocess import Preprocessor
from tabbench.data.splits import make_splits
from tabbench.data.text.features import TextColumn
from tabbench.data.text.ngrams import Ngrams
from tabbench.fitting.preparing import prepare
from tabbench.specs import PreprocessSpec, SplitSpec

FRAME, NEW = make_reviews(), make_reviews(30, seed=1)


def fitted(texts, **keys):
    return TextColumn.fit("text", pd.Series(texts, dtype="string"), PreprocessSpec(**keys))


def test_the_vectors_are_scikit_learns_tf_idf():
    common = {"min_df": 2, "sublinear_tf": True}
    words = TfidfVectorizer(ngram_range=(1, 2), **common)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), **common)
    new = [*NEW["review"].str.title(), "", "unheard of"]
    expected = [one.fit(FRAME["review"]).transform(new).toarray() for one in (words, characters)]
    ngrams, own = Ngrams.fit(FRAME["review"])
    np.testing.assert_allclose(ngrams.vectors(new).toarray(), np.hstack(expected), atol=1e-3)
    np.testing.assert_allclose(own.toarray(), ngrams.vectors(FRAME["review"]).toarray())


def test_text_without_spaces_is_learnt():
    words = FRAME["review"].str.split().explode().unique()
    signs = {word: chr(0x4E00 + 2 * n) + chr(0x4E01 + 2 * n) for n, word in enumerate(words)}
    train, new = (
        frame["review"].map(lambda text: "".join(map(signs.get, text.split())))
        for frame in (FRAME, NEW)
    )
    column = fitted(train)
    model = LogisticRegression(C=100).fit(column.transform(train), FRAME["y"])
    assert model.score(column.transform(new), NEW["y"]) > 0.9


def test_only_training_rows_are_learnt_from():
    (split,) = make_splits(make_table(FRAME), SplitSpec())
    other = FRAME.copy()
    other.loc[np.append(split.val, split.test), "review"] += " secret"
    first, second = (prepare(make_table(f), split, PreprocessSpec()) for f in (FRAME, other))
    np.testing.assert_array_equal(first.train.x_num, second.train.x_num)
    assert "secret" not in second.preprocessor.text[0].encoder.words


@pytest.mark.parametrize(
    "texts", [["a", "b"], ["...", "--", None], ["x y", "x z", "x"], ["word " * 50_000, "word", ""]]
)
def test_scant_or_huge_texts_give_moderate_numbers(texts, tmp_path):
    def frame(values):
        return pd.DataFrame({"text": pd.Series(values, dtype="string")})

    preprocessor, _ = Preprocessor.fit(frame(texts), np.arange(len(texts)), True, PreprocessSpec())
    preprocessor.save(tmp_path)
    for new in (["x", "new words", None, "😀"], [None], []):
        x = Preprocessor.load(tmp_path).transform(frame(new)).x_num
        assert x.shape == (len(new), len(preprocessor.origins))
        assert (np.abs(x) < 1000).all()


def test_the_width_follows_the_setting():
    assert fitted(FRAME["review"], text_dimensions=5).transform(NEW["review"]).shape == (30, 6)


@pytest.mark.parametrize(
    "keys",
    [
        "model=linear",
        "model=linear bag.folds=2 tune.trials=3 tune.ensemble=true",
        "model=lightgbm model.n_estimators=30 bag.folds=2",
        "model=mlp model.d_layers=[16] trainer.lr=0.02 trainer.max_epochs=15 refit=true",
    ],
)
def test_a_run_learns_from_text_and_predicts_the_same_once_saved(keys):
    FRAME.to_csv("reviews.csv", index=False)
    data = "dataset.path=reviews.csv", "dataset.target=y", "preprocess.text_dimensions=16"
    assert "1 numeric, 1 categorical and 1 text" in tabbench("run", *data, *keys.split()).out
    model = api.load(only_run())
    stored = pd.read_parquet(only_run() / "predictions.parquet").query("part == 'test'")
    again = model.predictions("reviews.csv").loc[stored["row"]]
    np.testing.assert_allclose(again["proba_yes"], stored["proba_yes"], atol=1e-5)
    assert np.mean(model.predict(NEW) == NEW["y"]) > 0.8
    columns = model.explain(repeats=1).columns["column"].tolist()
    assert (columns[0], sorted(columns)) == ("review", ["age", "review", "shop"])
    assert np.mean(api.refit(only_run()).predict(NEW) == NEW["y"]) > 0.8


def test_a_bagged_study_fits_each_folds_text_once(monkeypatch):
    calls, fit = [], Ngrams.fit
    monkeypatch.setattr(Ngrams, "fit", lambda texts: calls.append(texts) or fit(texts))
    api.run("knn", FRAME, "y", settings={"bag.folds": 2, "tune.trials": 2, "tune.prune": False})
    assert len(calls) == 2 + 1  # for the study, and for the refit


def test_an_estimator_takes_text_and_can_be_pickled():
    estimator = api.TabbenchClassifier("linear").fit(FRAME[["review"]].to_numpy(), FRAME["y"])
    assert pickle.loads(pickle.dumps(estimator)).score(NEW[["review"]].to_numpy(), NEW["y"]) > 0.9


def test_a_run_from_before_text_was_detected_keeps_its_categories():
    FRAME.to_csv("reviews.csv", index=False)
    run = api.run("linear", "reviews.csv", "y", settings={"dataset.categorical": ["review"]})
    config = yaml.safe_load((run.folder / "config.yaml").read_text())
    config["dataset"]["categorical"] = []
    (run.folder / "config.yaml").write_text(yaml.safe_dump(config))
    for model in (api.load(run), api.refit(run)):
        praise, blame = (NEW.assign(review=text) for text in ("lovely", "awful"))
        np.testing.assert_array_equal(model.predict_proba(praise), model.predict_proba(blame))
