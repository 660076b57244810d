"""Making names unambiguous: one model per label, and one table and split per dataset name."""

import hashlib
import re

import numpy as np
import pandas as pd

from tabbench.errors import InputError
from tabbench.reporting.scores.table import OUT_OF_FOLD, ROUNDING, RUN_KEY, Scores
from tabbench.store.runs import stored_config
from tabbench.wording import counted, listing

_SPLIT_KEY = ["dataset", "data_fingerprint", "fold", "split_fingerprint"]
_TAGGED = rf"(?s)(.+?)(?:@([0-9a-f]{{6}}|(?<={re.escape(OUT_OF_FOLD)}@).+))?\Z"


def tell_apart(scores: Scores) -> Scores:
    """Rename what must not be pooled. `given_model` and `given_dataset` keep the old names."""
    scores = _merge_copies(scores.revised(_without_suffixes(scores.rows)))
    rows = scores.rows.assign(
        given_model=scores.rows["model"], given_dataset=scores.rows["dataset"]
    )
    return _separate_datasets(_separate_models(scores.revised(rows)))


def join_sources(scores: Scores, assume_same_splits: bool) -> Scores:
    """Match rows without fingerprints to runs by dataset name, and drop repeated runs."""
    rows, notes = scores.rows, []
    loose = rows["data_fingerprint"] == ""
    shared = rows["given_dataset"].isin(set(rows["given_dataset"][loose]))
    variants = rows[shared & ~loose].groupby("given_dataset")["dataset"].unique()
    if len(variants):
        sources = listing(rows["source"][loose & rows["given_dataset"].isin(variants.index)])
        if not assume_same_splits:
            raise InputError(
                f"Scores from {sources} have no fingerprints, so nothing shows that they come from "
                f"the same rows as your runs on {listing(variants.index)}. "
                "If they do, add --assume-same-splits."
            )
        for name, found in variants.items():
            if len(found) > 1:
                raise InputError(
                    f"Scores from {sources} on {name} could belong to {listing(found)}. "
                    f"Choose one, as in --dataset {found[0]}."
                )
        joined = rows["given_dataset"].map(variants.str[0]).where(loose).fillna(rows["dataset"])
        rows = rows.assign(dataset=joined)
        notes.append(f"Assumed, not checked: {sources} used the same splits as the other runs.")
    # The same run may be in two sources. If it failed in only one, the success counts.
    done = rows["status"] == "done"
    if not done.all():
        rows = rows[done | ~done.groupby([rows[key] for key in RUN_KEY]).transform("any")]
    repeats = rows[rows.duplicated([*RUN_KEY, "metric"], keep=False)]
    kept = repeats.groupby([*RUN_KEY, "metric"])[["value", "source"]].transform("first")
    if (differs := _differ(repeats["value"], kept["value"])).any():
        notes.append(
            f"Some runs of {listing(repeats['model'][differs])} are in several sources, with "
            f"different scores. Those in {listing(kept['source'][differs])} count."
        )
    return scores.revised(rows.drop_duplicates([*RUN_KEY, "metric"]), *notes)


def named_as_in(reference: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Give `rows` the names that the same settings, data and splits have in `reference`."""
    identities = {"model": ["config_id"], "dataset": ["data_fingerprint", "split_fingerprint"]}
    for column, identity in identities.items():
        key = [f"given_{column}", *identity]
        old, new = (side[[column, *key]].drop_duplicates() for side in (reference, rows))
        matches = new[new[identity[0]] != ""].merge(old.rename(columns={column: "name"}))
        free = ~matches["name"].isin(new[column])
        rows = _renamed(rows, column, matches[free].drop_duplicates(column), [column])
    return rows


def _without_suffixes(rows: pd.DataFrame) -> pd.DataFrame:
    """Strip the suffixes that a scores file got on export, since other runs may change them."""
    parts = rows["dataset"].drop_duplicates().to_frame()
    parts[["name", "tag"]] = parts["dataset"].str.extract(_TAGGED)
    parts = rows[["dataset"]].join(parts.set_index("dataset"), on="dataset")
    labels = rows[["model", "config_id"]].drop_duplicates()
    labels["name"] = [m.removesuffix(f"#{id_}") if id_ else m for m, id_ in labels.to_numpy()]
    return _renamed(rows, "model", labels, ["model", "config_id"]).assign(
        dataset=parts["name"].where(rows["data_fingerprint"] != "", rows["dataset"]),
        tag=parts["tag"].fillna(""),
    )


def _merge_copies(scores: Scores) -> Scores:
    """Merge the names of one table into one dataset, unless some run exists under both."""
    rows, notes = scores.rows, []
    known = rows[rows["data_fingerprint"] != ""].drop_duplicates(["data_fingerprint", "dataset"])
    copies = known[known.duplicated("data_fingerprint", keep=False)]
    for fingerprint, names in copies.groupby("data_fingerprint")["dataset"]:
        same = rows["data_fingerprint"] == fingerprint
        run = ["model", "config_id", "split_fingerprint", "seed", "metric"]
        if rows[same].duplicated(run).any():
            notes.append(f"{listing(names)} hold the same table, so it counts more than once.")
        else:
            rows = rows.assign(dataset=rows["dataset"].mask(same, names.min()))
            notes.append(f"{listing(names)} hold the same table and count as {names.min()}.")
    return scores.revised(rows, *notes)


def _separate_models(scores: Scores) -> Scores:
    key = ["model", "config_id", "source"]
    entries = scores.rows[key].drop_duplicates()
    # Equal settings are one model in any source. With unknown settings, each source has its own.
    first_source = entries.groupby(["model", "config_id"])["source"].transform("first")
    entries["home"] = entries["source"].where(entries["config_id"] == "", first_source)
    entries["home"] = entries.join(_sources_of_ensembles(scores), on=key)["apart"].fillna(
        entries["home"]
    )
    prefixed = entries.groupby("model")["home"].transform("nunique") > 1
    suffixed = entries.groupby(["model", "home"])["config_id"].transform("nunique") > 1
    prefix = (entries["home"] + ":").where(prefixed, "")
    suffix = ("#" + entries["config_id"]).where(suffixed & (entries["config_id"] != ""), "")
    entries["name"] = prefix + entries["model"] + suffix
    notes = []
    if prefixed.any():
        labels = listing(entries["model"][prefixed])
        notes.append(f"Labels that several sources use carry their source as a prefix: {labels}.")
    if suffixed.any():
        labels = listing(entries["name"][suffixed])
        notes.append(
            f"Runs with one label but different settings or code get separate rows: {labels}."
        )
    return scores.revised(_renamed(scores.rows, "model", entries, key), *notes)


def _sources_of_ensembles(scores: Scores) -> pd.Series:
    """Find the source that each ensemble is pooled under: the first whose scores agree.

    An ensemble's id may not identify the runs that it blends, so the id alone is not enough.
    """
    rows, key = scores.rows, ["model", "config_id", "source"]
    labels = {"ensemble", *(r.label for r in scores.results.values() if r.model == "ensemble")}
    blends = rows[rows["model"].isin(labels) & (rows["config_id"] != "")]
    table = blends.pivot_table("value", [*_SPLIT_KEY, "seed", "metric"], key, aggfunc="first")
    pooled: dict[tuple[str, ...], pd.Series] = {}
    homes = []
    for entry, values in table.items():
        alike = (h for h in pooled if h[:2] == entry[:2] and not _differ(pooled[h], values).any())
        home = next(alike, entry)
        pooled[home] = pooled.get(home, values).fillna(values)
        homes.append((*entry, home[2]))
    return pd.DataFrame(homes, columns=[*key, "apart"]).set_index(key)["apart"]


def _differ(first: pd.Series, second: pd.Series) -> pd.Series:
    return (first - second).abs() > ROUNDING * np.maximum(first.abs(), ROUNDING)


def _separate_datasets(scores: Scores) -> Scores:
    rows = scores.rows
    splits = rows[rows["data_fingerprint"] != ""].drop_duplicates(_SPLIT_KEY)
    by_name = splits.groupby("dataset")
    kinds = splits["split"].replace("", None).groupby(splits["dataset"]).transform("nunique")
    clash = splits.duplicated(["dataset", "fold"]) | (kinds > 1)
    clash |= by_name["data_fingerprint"].transform("nunique") > 1
    splits = splits[clash.groupby(splits["dataset"]).transform("any")]
    if splits.empty:
        return scores
    splits = splits.assign(recipe=splits.apply(_describe_split, axis=1))
    variant = ["dataset", "data_fingerprint", "recipe"]
    splits["turn"] = splits.groupby([*variant, "fold"]).cumcount()
    # Named after its first fold, so that a variant keeps its name as runs are added.
    first = splits.sort_values("fold").groupby([*variant, "turn"])["split_fingerprint"]
    tags = (splits["data_fingerprint"] + first.transform("first")).map(_tag)
    words = splits.apply(_in_words, axis=1, rows=rows)
    is_clear = (words != "") & (tags.groupby([splits["dataset"], words]).transform("nunique") == 1)
    splits["name"] = splits["dataset"] + "@" + words.where(is_clear, tags)
    rows = _renamed(rows, "dataset", splits, _SPLIT_KEY)
    notes = [_explain_variants(name, group, rows) for name, group in splits.groupby("dataset")]
    return scores.revised(rows, *notes)


def _describe_split(run: pd.Series) -> str:
    """Describe a run's split in a way that all its folds share. Fingerprints differ by fold."""
    if split := run["folder"] and stored_config(run["folder"]).get("split"):
        settings = split | dict.fromkeys(["kind", "only", "repeats"])
        return f"{run['split']} {sorted(settings.items())}"
    return f"{run['split']} {run['tag'] or run['source']}"


def _in_words(variant: pd.Series, rows: pd.DataFrame) -> str:
    """Describe what was raced on, as in `price by sold without agent`. Empty for other runs."""
    alike = rows["folder"][(rows[_SPLIT_KEY] == variant[_SPLIT_KEY]).all(axis=1)]
    configs = (stored_config(folder) for folder in alike.unique() if folder)
    config = next((c for c in configs if c.get("dataset") and c.get("split")), None)
    if not (config and variant["dataset"].endswith(OUT_OF_FOLD)):
        return ""
    data, split = config["dataset"], config["split"]
    facts = {"by": split.get("column"), "without": "+".join(data.get("drop") or ())}
    facts |= {"per": data.get("exposure"), "weighted by": data.get("weight")}
    clauses = (f"{word} {name}" for word, name in facts.items() if name)
    return " ".join([data.get("target") or "target", *clauses])


def _tag(fingerprints: str) -> str:
    return hashlib.sha256(fingerprints.encode()).hexdigest()[:6]


def _explain_variants(name: str, splits: pd.DataFrame, rows: pd.DataFrame) -> str:
    cause = "data" if splits["data_fingerprint"].nunique() > 1 else "splits"
    variants = []
    for variant, folds in splits.groupby("name"):
        models = listing(rows["model"][rows["dataset"] == variant], 3)
        split = f"{folds['split'].iloc[0]}, {counted(len(folds), 'fold')}".removeprefix(", ")
        variants.append(f"{variant} ({split}: {models})")
    return f"Runs on {name} used different {cause} and are not pooled: {listing(variants)}."


def _renamed(rows: pd.DataFrame, column: str, names: pd.DataFrame, key: list[str]) -> pd.DataFrame:
    found = rows[key].join(names.set_index(key)["name"], on=key)["name"]
    return rows.assign(**{column: found.fillna(rows[column])})
