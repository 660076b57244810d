"""Running LightGBM and XGBoost in a helper process, apart from torch.

On macOS they load Homebrew's OpenMP runtime and torch loads its own, and a process that uses both
crashes. So on macOS they run in a helper process, and callers get a proxy for the model.
TABBENCH_BOOSTERS_APART=1 or 0 turns this on or off on any system.
"""

import atexit
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache, partial
from multiprocessing.connection import Connection, Pipe
from operator import methodcaller
from typing import Any

import cloudpickle

from tabbench.errors import TabbenchError
from tabbench.specs import Settings
from tabbench.training import machine
from tabbench.training.context import Context

_LIBRARIES = {"lightgbm", "xgboost"}
_SERVE = "import sys; sys.path[:] = sys.argv[2:]; from tabbench.models.apart import serve; serve()"
_ONE_CALL_AT_A_TIME = threading.Lock()


def runs_apart(settings: Settings) -> bool:
    is_on = os.environ.get("TABBENCH_BOOSTERS_APART", str(int(sys.platform == "darwin"))) == "1"
    return is_on and bool(_LIBRARIES & {*settings.model_class.split("."), settings.about.requires})


def factory_apart(
    factory: Callable[[Settings], Callable[..., Any]], settings: Settings
) -> Callable[..., Any]:
    """Like `factory(settings)`, but the factory and its models live in the helper process."""
    maker, _ = _ask(pickle.dumps(settings), partial(_pickled, factory))

    def make(*arguments: Any, **keywords: Any) -> ModelApart:
        build = methodcaller("__call__", *arguments, **keywords)
        return ModelApart(_ask(maker, partial(_pickled, build))[0])

    return make


class ModelApart:
    """A proxy that forwards attributes and method calls to a model in the helper process.

    It holds the model as a pickle that only the helper opens. So the model survives the helper's
    end, and the proxy can itself be pickled.
    """

    pickled: bytes

    def __init__(self, pickled: bytes) -> None:
        vars(self)["pickled"] = pickled

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "pickled":
            raise AttributeError(name)
        is_method, value = _ask(self.pickled, partial(_look_up, name))[0]
        return partial(self._call, name) if is_method else value

    def __setattr__(self, name: str, value: Any) -> None:
        self._call("__setattr__", name, value)

    def _call(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        contexts = [given for given in arguments if isinstance(given, Context)]
        sent = [replace(a, report=_report) if isinstance(a, Context) else a for a in arguments]
        call, changes = methodcaller(name, *sent, **keywords), name not in ("predict", "explain")
        report = contexts[0].report if contexts else None
        result, vars(self)["pickled"] = _ask(self.pickled, call, changes, report)
        return result


class _Helper:
    """The helper process. `multiprocessing` would import the caller's script, and so torch."""

    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        # Forward its output after each call, because a worker changes its log with each run.
        self.output, self.passed_on = tempfile.TemporaryFile(), 0  # noqa: SIM115
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-c", _SERVE, str(theirs.fileno()), *sys.path],
                stdin=subprocess.DEVNULL,
                stdout=self.output,
                stderr=self.output,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is for the caller
            )
        atexit.register(self.output.close)
        atexit.register(self.stop)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def exchange(self, request: object, report: Callable[..., None] | None) -> tuple[str, Any]:
        """Send a request, pass a fit's scores to `report` as they come, and return the answer."""
        self.connection.send_bytes(cloudpickle.dumps((sys.path, os.getcwd(), request)))  # noqa: PTH109
        reason_to_stop = None
        while (answer := self.connection.recv())[0] == "score":
            try:
                if report:
                    report(*answer[1])
            except Exception as error:  # pruning, most often
                reason_to_stop = error
            self.connection.send(reason_to_stop is None)
        return ("error", reason_to_stop) if reason_to_stop else answer

    def pass_on_output(self) -> None:
        size = os.fstat(self.output.fileno()).st_size
        if text := os.pread(self.output.fileno(), size - self.passed_on, self.passed_on):
            self.passed_on = size
            sys.stderr.write(text.decode(errors="replace"))


@cache
def _helper_of(process: int) -> _Helper:
    """Return the helper for this process id, so that a forked process gets its own."""
    return _Helper()


def _ask(
    pickled: bytes,
    action: Callable[[Any], Any],
    changes: bool = False,
    report: Callable[..., None] | None = None,
) -> tuple[Any, bytes]:
    """Run `action` on the pickled object in the helper. Return its result and the new pickle."""
    with _ONE_CALL_AT_A_TIME:
        if _helper_of(os.getpid()).process.poll() is not None:
            _helper_of.cache_clear()
        helper = _helper_of(os.getpid())
        try:
            kind, answer = helper.exchange((pickled, action, changes), report)
        except (EOFError, ConnectionError):
            status = helper.process.wait()
            raise TabbenchError(f"The booster's process ended with status {status}.") from None
        except BaseException:
            helper.stop()
            raise
        finally:
            helper.pass_on_output()
    if kind == "error":
        raise answer
    result, changed, versions = answer
    machine.loaded_elsewhere.update(versions)
    return result, changed or pickled


# The helper's side.


def serve() -> None:
    opened = lru_cache(16)(pickle.loads)  # cached, since a blend's or bag's members predict in turn
    while True:
        try:
            sys.path[:], folder, (pickled, action, changes) = _caller().recv()
        except (EOFError, ConnectionError):
            return
        try:
            os.chdir(folder)
            subject = pickle.loads(pickled) if changes else opened(pickled)
            result = action(subject)
            changed = cloudpickle.dumps(subject) if changes else None
            _caller().send(("done", (result, changed, machine.versions())))
        except Exception as error:
            _caller().send(("error", _portable(error)))


@cache
def _caller() -> Connection:
    return Connection(int(sys.argv[1]))


def _report(step: int, score: float) -> None:
    _caller().send(("score", (step, score)))
    if not _caller().recv():
        raise TabbenchError("The caller has ended the fit.")


def _pickled(make: Callable[[Any], Any], subject: Any) -> bytes:
    return cloudpickle.dumps(make(subject))


def _look_up(name: str, subject: Any) -> tuple[bool, Any]:
    value = getattr(subject, name)
    is_method = callable(value) and not isinstance(value, type)
    return is_method, None if is_method else value


def _portable(error: Exception) -> Exception:
    """Replace a library's own error by a plain one: unpickling it would load the library."""
    is_plain = type(error).__module__ in ("builtins", "tabbench.errors")
    portable = error if is_plain else RuntimeError(f"{type(error).__name__}: {error}")
    portable.add_note("".join(traceback.format_tb(error.__traceback__)))
    return portable
