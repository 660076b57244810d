"""Which columns are read as free text, and what follows for the fingerprint and the audit."""

import numpy as np
import pandas as pd
import pytest

from helpers import make_reviews, shared_data, tabbench
from tabbench.data.loading import load_table, read_like, table_from_frame
from tabbench.data.text.detection import is_free_text
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec, SplitSpec

ENGLISH = "it fits well but the colour is too dark for me and runs small"
PEOPLE = "Ana Maria Silva Costa Owen Harris Lopez Chen Novak Okafor Berg Rossi"
HAN = "这件衣服质量很好但是颜色太深了我不喜欢"


def strung(pieces, fewest, most, glue=" ", count=200):
    random, pieces = np.random.default_rng(0), pieces.split() if " " in pieces else list(pieces)
    sizes = random.integers(fewest, most + 1, count)
    return [glue.join(random.choice(pieces, size)) for size in sizes]


def table_of(frame, **keys):
    return table_from_frame(frame, "y", DatasetSpec(source="frame", **keys))


def beside_a_target(name, values):
    return pd.DataFrame({name: values, "y": np.arange(len(values)) % 2})


TEXTS = {
    "sentences": strung(ENGLISH, 6, 30),
    "titles": [text.capitalize() + "!" for text in strung(ENGLISH, 1, 7)],
    "capitals": strung(ENGLISH.upper(), 8, 20),
    "seldom filled": strung(ENGLISH, 6, 12, count=30) + [None] * 300,
    "repeated": strung(ENGLISH, 6, 12, count=60) * 3,
    "german": strung("die Hose ist leider viel zu groß und der Stoff dünn", 2, 8),
    "russian": strung("платье очень хорошее но цвет слишком тёмный", 3, 9),
    "hindi": strung("यह कपड़ा बहुत अच्छा है लेकिन रंग गहरा", 3, 9),
    "chinese": strung(HAN, 6, 20, ""),
    "japanese": strung("この 服 は とても いい です が サイズ 小さい 。", 4, 12, ""),
    "thai": strung("เสื้อ ตัวนี้ สวย มาก แต่ ขนาด เล็ก เกินไป", 5, 12, ""),
}
LABELS = {
    "hashes": strung("0123456789abcdef", 64, 64, ""),
    "genes": strung("ACGT", 60, 200, ""),
    "codes": strung("E11 I10 J45 K21 M54 N39 Z00", 3, 12),
    "links": ["https://example.org/" + path for path in strung(ENGLISH, 4, 9, "/")],
    "mail": [f"{user}@example.org" for user in strung(PEOPLE.lower(), 2, 4, ".")],
    "people": strung(PEOPLE, 2, 6),
    "people in lower case": strung(PEOPLE.lower(), 2, 4),
    "people in chinese": strung(HAN, 2, 4, ""),
    "full_name": strung(PEOPLE.lower(), 3, 6),
    "places": [f"{n} {road} Street, Leeds" for n, road in enumerate(strung(PEOPLE, 1, 3))],
    "answers": strung(ENGLISH, 9, 14, count=7) * 30,
    "occupations": strung(ENGLISH, 4, 12, count=40) * 20,
    "short categories": strung(ENGLISH, 1, 3),
    "declared": pd.Categorical(strung(ENGLISH, 6, 30)),
}


@pytest.mark.parametrize("name", TEXTS | LABELS)
def test_sentences_are_text_and_labels_are_not(name):
    table = table_of(beside_a_target(name, (TEXTS | LABELS)[name]))
    assert (table.text, table.categorical) == (([name], []) if name in TEXTS else ([], [name]))
    assert table.numeric == []


def test_of_the_real_tables_only_the_reviews_have_text():
    index = pd.read_csv(shared_data("suite/index.csv"), keep_default_na=False)
    for row in index[index["categorical"] > 0].itertuples():
        frame = pd.read_parquet(shared_data(f"suite/{row.name}.parquet"))
        undeclared = frame.select_dtypes(exclude="number").astype("string")
        for some in (undeclared, undeclared.head(150)):
            found = [
                name for name, cells in some.items() if is_free_text(name, pd.Categorical(cells))
            ]
            assert ";".join(found) == row.text_columns


def test_a_setting_overrules_the_detection():
    frame = make_reviews().assign(code=np.arange(120) % 7)
    table = table_of(frame, text=["SHOP", "code"], categorical=["review"])
    assert (table.text, table.categorical) == (["shop", "code"], ["review"])
    assert table.features["code"].head(2).tolist() == ["0", "1"]
    with pytest.raises(InputError, match="categorical and text"):
        table_of(frame, text=["shop"], categorical=["shop"])
    with pytest.raises(InputError, match="is the target"):
        table_of(frame, text=["y"])


def test_a_target_or_a_group_of_sentences_is_not_text():
    frame = pd.concat([make_reviews(40)] * 4)
    assert len(table_from_frame(frame, "review").classes) == 40
    split = SplitSpec(kind="group", column="review")
    assert len(set(table_from_frame(frame, "y", split=split).split_key)) == 40
    with pytest.raises(InputError, match="needs dates or numbers"):
        table_from_frame(frame, "y", split=SplitSpec(kind="time", column="review"))


def test_being_text_is_in_the_fingerprint_and_categorical_undoes_it():
    frame = make_reviews()
    frame.loc[3, "review"] = None
    frame.to_csv("reviews.csv", index=False)
    as_text = table_of(frame).fingerprint
    assert as_text == table_of(frame, text=["review"]).fingerprint
    from_file = load_table(DatasetSpec(path="reviews.csv", target="y"), SplitSpec())
    assert from_file.fingerprint == as_text
    assert table_of(frame.assign(review=frame["review"] + "!")).fingerprint != as_text
    as_categories = table_of(frame.astype({"review": "category"})).fingerprint
    assert table_of(frame, categorical=["review"]).fingerprint == as_categories != as_text


def test_new_rows_are_read_as_training_was(caplog):
    frame, new = make_reviews(), make_reviews(seed=1)
    for keys, dtype in (({}, "string"), ({"categorical": ["review"]}, "category")):
        layout = table_of(frame, **keys).layout
        assert read_like(new, layout)["review"].dtype == dtype
    assert not caplog.messages
    layout = table_of(frame).layout
    assert read_like(new.head(2).assign(review=[5, 7]), layout)["review"].tolist() == ["5", "7"]
    assert read_like(new.assign(review=np.nan), layout)["review"].isna().all()
    assert "120 of 120 values of 'review' are empty" in caplog.text


def test_a_test_file_has_the_text_columns_of_the_first():
    make_reviews().to_csv("train.csv", index=False)
    make_reviews(10).assign(review="fine").to_csv("test.csv", index=False)
    table = load_table(DatasetSpec(path="train.csv", test_path="test.csv", target="y"), SplitSpec())
    assert table.text == ["review"]
    assert table.features["review"].tolist() == [*make_reviews()["review"], *["fine"] * 10]


def test_the_audit_counts_text_in_duplicates_and_calls_it_no_id():
    frame = make_reviews(400).drop(columns="age")  # rows now differ in nothing but their text
    assert table_of(frame).warnings == ()
    (warning,) = table_of(pd.concat([frame, frame.head(30)])).warnings
    assert "30 rows (7.0%) are duplicates" in warning
    (warning,) = table_of(frame.astype({"review": "category"})).warnings
    assert "dataset.text=review" in warning


def test_the_data_command_shows_the_type():
    make_reviews().to_csv("reviews.csv", index=False)
    lines = tabbench("data", "dataset.path=reviews.csv", "dataset.target=y").out.splitlines()
    assert ["review", "text", "0", "120"] in [line.split()[:4] for line in lines]
