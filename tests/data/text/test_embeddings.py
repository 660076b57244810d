"""Sentence models, through a tiny one that is built here: a vector for each word, averaged."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tabbench as api
from helpers import make_frame, make_reviews, only_run, settings_for
from tabbench.data.text import embeddings
from tabbench.data.text.embeddings import SentenceModel
from tabbench.errors import InputError, UnsupportedError
from tabbench.store.identity import config_id

FRAME, NEW = make_reviews(), make_reviews(30, seed=1)
WORDS = ["?", *FRAME["review"].str.split().explode().unique()]
TINY = {"preprocess.text": "tiny"}


def write_model(folder, seed=0):
    pytest.importorskip("sentence_transformers")
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({w: n for n, w in enumerate(WORDS)}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    weights = np.random.default_rng(seed).normal(size=(len(WORDS), 24)).astype(np.float32)
    network = SentenceTransformer(modules=[StaticEmbedding(tokenizer, weights)], device="cpu")
    network.save(str(folder), create_model_card=False)
    return weights


def as_in_a_new_process():
    embeddings._memory.cache_clear()
    embeddings._load.cache_clear()


@pytest.fixture(autouse=True)
def embedded(monkeypatch, tmp_path):
    """The texts that the network has been given."""
    monkeypatch.setenv("TABBENCH_CACHE_DIR", str(tmp_path / "cache"))
    as_in_a_new_process()
    seen, embed = [], SentenceModel._embed

    def watched(self, texts, *rest):
        seen.extend(texts)
        return embed(self, texts, *rest)

    monkeypatch.setattr(SentenceModel, "_embed", watched)
    return seen


def test_each_text_gets_its_own_vector_whether_stored_or_new():
    weights, model = write_model("tiny"), SentenceModel.find("tiny")
    model.store(["awful aunt", "lovely"], "cpu", 1)
    texts = ["lovely", "my parcel", "awful aunt", "my parcel"]
    sums = np.array([sum(weights[WORDS.index(word)] for word in text.split()) for text in texts])
    expected = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    np.testing.assert_allclose(model.vectors(texts), expected, atol=1e-3)


def test_a_table_is_embedded_once_for_all_runs_members_and_trials(embedded):
    write_model("tiny")
    run = api.run("linear", FRAME, "y", settings=TINY | {"bag.folds": 2, "tune.trials": 2})
    as_in_a_new_process()
    api.run("knn", FRAME, "y", settings=TINY, split={"seed": 1})
    assert sorted(embedded) == sorted(FRAME["review"])
    as_in_a_new_process()
    stored = pd.read_parquet(run.folder / "predictions.parquet").query("part == 'test'")
    model = api.load(run)
    again = model.predict_proba(FRAME.loc[stored["row"]])[:, 1]
    np.testing.assert_allclose(again, stored["proba_yes"], atol=1e-3)
    assert np.mean(model.predict(NEW) == NEW["y"]) > 0.9
    assert np.isfinite(model.predict_proba(NEW.assign(review=None))).all()


def test_a_damaged_or_unwritable_cache_costs_only_time(monkeypatch, embedded, caplog):
    write_model("tiny")
    model, found = SentenceModel.find("tiny"), []
    for attempt in range(3):
        as_in_a_new_process()
        model.store(["awful", "lovely"], "cpu", 1)
        found.append(model.vectors(["lovely"]).tolist())
        as_in_a_new_process()
        (file,) = Path("cache").rglob("*.npy")
        file.write_bytes(file.read_bytes()[:-9])
        if attempt == 1:
            monkeypatch.setenv("TABBENCH_CACHE_DIR", str(file))
    assert (len(embedded), found) == (6, [found[0]] * 3)
    assert "Set TABBENCH_CACHE_DIR" in caplog.text


def test_a_folder_counts_by_its_content():
    write_model("tiny")
    api.run("linear", FRAME, "y", settings=TINY)
    shutil.copytree("tiny", "copy")
    before = config_id(settings_for("preprocess.text=tiny"))
    write_model("tiny", seed=1)
    assert config_id(settings_for("preprocess.text=copy")) == before
    assert config_id(settings_for("preprocess.text=tiny")) != before
    as_in_a_new_process()
    with pytest.raises(InputError, match="no longer in"):
        api.load(only_run()).predict(NEW)


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("ngram", "no such folder"), ("nobody/nothing", "from Hugging Face"), ("empty", "be loaded")],
)
def test_a_model_that_cannot_be_had_is_refused(name, complaint):
    pytest.importorskip("sentence_transformers")
    Path("empty").mkdir()
    with pytest.raises(InputError, match=complaint):
        api.run("linear", FRAME, "y", settings={"preprocess.text": name})


def test_without_the_package_the_extra_is_named(monkeypatch):
    monkeypatch.setattr(embeddings, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install ..\[text\]"):
        SentenceModel.find("some/model")


def test_a_table_without_text_is_unsupported():
    with pytest.raises(UnsupportedError, match="nothing to embed"):
        api.run("linear", make_frame(), "y", settings=TINY)


@pytest.fixture
def hub_cache(monkeypatch):
    """A model that pools by its first token, in the Hub's cache. Gives its folder there."""
    pytest.importorskip("sentence_transformers")
    import huggingface_hub as hub
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling, Transformer
    from transformers import BertConfig, BertModel, BertTokenizer

    vocabulary = {word: n for n, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS])}
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    BertModel(BertConfig(vocab_size=40, hidden_size=8, **sizes)).save_pretrained("bert")
    BertTokenizer(vocabulary).save_pretrained("bert")
    network = SentenceTransformer(modules=[Transformer("bert"), Pooling(8, "cls")], device="cpu")
    network.save("whole", create_model_card=False)
    repository = Path("hub/models--some--model").absolute()
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text("a" * 40)
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(repository.parent))
    return shutil.copytree("whole", repository / "snapshots" / ("a" * 40))


@pytest.mark.parametrize("lacking", ["modules.json", "1_Pooling/config.json"])
def test_a_partly_cached_model_keeps_its_own_pooling(lacking, hub_cache, monkeypatch):
    import huggingface_hub as hub

    def download(name, file, revision):
        return shutil.copy(Path("whole", file), hub_cache / file)

    (hub_cache / lacking).unlink()
    model, texts = SentenceModel.find("some/model"), ["my aunt", "lovely parcel"]
    with pytest.raises(InputError, match=f"its {lacking} cannot be downloaded"):
        model.store(texts, "cpu", 1)
    assert not list(Path("cache").rglob("*.npy"))
    monkeypatch.setattr(hub, "get_hf_file_metadata", lambda url, timeout: None)
    monkeypatch.setattr(hub, "hf_hub_download", download)
    np.testing.assert_array_equal(model.vectors(texts), SentenceModel.find("whole").vectors(texts))


def test_a_model_known_to_have_no_pooling_of_its_own_needs_no_network(hub_cache):
    absent = hub_cache.parents[1] / ".no_exist" / hub_cache.name
    absent.mkdir(parents=True)
    (hub_cache / "modules.json").rename(absent / "modules.json")
    found = SentenceModel.find("some/model").vectors(["my aunt"])
    np.testing.assert_array_equal(found, SentenceModel.find("bert").vectors(["my aunt"]))


def test_auto_does_not_embed_on_apples_gpu(monkeypatch):
    write_model("tiny")
    monkeypatch.setattr("sentence_transformers.util.get_device_name", lambda: "mps")
    assert embeddings._load(SentenceModel.find("tiny"), "auto").device.type == "cpu"
