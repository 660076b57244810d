"""Finding the weights of a pretrained model: in the user's folder, or on the Hugging Face Hub."""

from dataclasses import dataclass
from pathlib import Path

import huggingface_hub as hub

from tabbench.errors import InputError, TabbenchError
from tabbench.models.foundation.local_weights import weights_folder

_SECONDS_TO_ANSWER = 5


class WeightsError(TabbenchError):
    """The weights are not available. The run fails and can be repeated, and a sweep goes on."""


@dataclass(frozen=True)
class Checkpoint:
    repository: str
    filename: str
    revision: str | None = None

    @property
    def url(self) -> str:
        return hub.hf_hub_url(self.repository, self.filename, revision=self.revision)

    def locate(self, base_path: str | Path | None = None) -> Path:
        """Find the checkpoint's file, and download it if need be.

        `base_path` is the file or its folder, and rules out a download. The result always exists,
        because the makers' packages start downloads of their own for a missing file.
        """
        if base_path is None:
            return self.on_this_machine() or self.download()
        path = Path(str(base_path)).expanduser().absolute()
        found = path / Path(self.filename).name if path.is_dir() else path
        if not found.is_file():
            raise InputError(
                f"base_path={base_path}: there is no file {found}. Download {self.url} and set "
                "base_path to that file or its folder."
            )
        return found

    def on_this_machine(self) -> Path | None:
        own = weights_folder().absolute() / self.filename
        if own.is_file():
            return own
        cached = hub.try_to_load_from_cache(self.repository, self.filename, revision=self.revision)
        # TabPFN knows safetensors by the suffix, which the target of a link in that cache lacks.
        return Path(cached) if isinstance(cached, str) and own.suffix != ".safetensors" else None

    def download(self) -> Path:
        folder = weights_folder().absolute()
        try:
            # Ask once first: the download itself retries a silent host for minutes.
            hub.get_hf_file_metadata(self.url, timeout=_SECONDS_TO_ANSWER)
            return Path(
                hub.hf_hub_download(
                    self.repository, self.filename, revision=self.revision, local_dir=folder
                )
            )
        except Exception as error:  # their types differ with the hub's choice of HTTP client
            raise WeightsError(
                f"The pretrained weights could not be downloaded ({_cause(error)}). Download "
                f"{self.url} and put it in {(folder / self.filename).parent}, or name its place "
                "with model.base_path."
            ) from error


def _cause(error: Exception) -> str:
    if isinstance(error, hub.errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set"
    if isinstance(error, hub.errors.GatedRepoError):
        return "accept their licence on the Hub, then run `hf auth login`"
    if isinstance(error, hub.errors.HfHubHTTPError):
        return f"HTTP status {error.response.status_code}"
    return f"{type(error).__name__}: {error}"
