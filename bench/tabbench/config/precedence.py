"""Letting a user's config file win over ours of the same name.

That way, a name that tabbench adds never changes what the user's commands do.
"""

from hydra._internal.config_repository import ConfigRepository
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigSource


class UsersFirst(ConfigRepository):
    """A repository that takes the `replaced` files from the user's folders.

    Hydra's own would look in the program's folder first.
    """

    def __init__(self, search_path: ConfigSearchPath, replaced: set[str]) -> None:
        super().__init__(search_path)
        self.replaced = replaced

    def _find_object_source(
        self, config_path: str, object_type: ObjectType | None
    ) -> ConfigSource | None:
        if config_path.removesuffix(".yaml") not in self.replaced:
            return super()._find_object_source(config_path, object_type)
        folders = (source for source in self.sources if source.scheme() == "file")
        return next((folder for folder in folders if folder.is_config(config_path)), None)
