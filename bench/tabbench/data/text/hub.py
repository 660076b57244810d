"""The small files of a sentence model on the Hugging Face Hub, from its cache where possible."""

import json
from contextlib import suppress
from pathlib import Path

from tabbench.errors import InputError

_SECONDS_TO_ANSWER = 5


def commit_of(name: str) -> str:
    """The commit of the copy on this machine, or else the latest one."""
    if not (config := _fetch(name, "config.json", None)):
        raise InputError(f"preprocess.text={name} has no config.json. Name a sentence model.")
    return config.parent.name


def fetch_settings(name: str, commit: str) -> None:
    """Make sure that the cache has the files that say how the model pools and cuts its texts.

    Where one is missing, Sentence Transformers silently uses its defaults, such as mean pooling.
    That happens if another library has cached the model, without these files.
    """
    if not (modules := _fetch(name, "modules.json", commit)):
        return
    _fetch(name, "config_sentence_transformers.json", commit)
    for module in json.loads(modules.read_bytes()):
        files = {"Transformer": "sentence_bert_config.json", "Pooling": "config.json"}
        if file := files.get(module["type"].rpartition(".")[2]):
            _fetch(name, f"{module['path']}/{file}".lstrip("/"), commit)


def _fetch(name: str, file: str, commit: str | None) -> Path | None:
    """The cached file, downloaded if need be. None if the model is known to have no such file."""
    import huggingface_hub as hub

    if cached := hub.try_to_load_from_cache(name, file, revision=commit):
        return Path(cached) if isinstance(cached, str) else None
    with suppress(hub.errors.CachedRepoTreeNotFoundError):  # `hf download` keeps a list of files
        if file not in (entry.path for entry in hub.get_cached_repo_tree(name, revision=commit)):
            return None
    try:
        # Ask once first: the download itself retries a silent host for minutes.
        with suppress(hub.errors.RemoteEntryNotFoundError):  # the download notes it in the cache
            url = hub.hf_hub_url(name, file, revision=commit)
            hub.get_hf_file_metadata(url, timeout=_SECONDS_TO_ANSWER)
        return Path(hub.hf_hub_download(name, file, revision=commit))
    except hub.errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:  # their types differ with the hub's choice of HTTP client
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(
            f"preprocess.text={name} is not a folder, and its {file} cannot be downloaded from "
            f"Hugging Face ({cause}). Check the name, or run `hf download {name}` with a network."
        ) from error
