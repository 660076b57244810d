"""The check on constructor arguments that switch something on or off."""


def require_flag(**flags: object) -> None:
    """A word such as `no` reaches a constructor as text, and all text counts as true."""
    for argument, flag in flags.items():
        if flag not in (True, False):
            raise ValueError(f"{argument} must be true or false, not {flag!r}.")
