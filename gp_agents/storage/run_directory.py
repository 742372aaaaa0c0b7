"""A run directory: the record of the run's arguments, the checkpoint and the results so far."""

import csv
import errno
import io
import itertools
import json
import logging
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from ...core.files import (
    check_format,
    make_temporary_path,
    remove_temporary_files,
    write_temporary_files,
)
from ...core.validation import read_text
from ..controller_file import MAX_FILE_BYTES
from ..evolution.front import find_largest_within
from ..evolution.state import HistoryRow, State
from ..genome.trees import Primitives
from ..migrations import FORMAT, migrate_run_record
from .checkpoint import load_checkpoint

_RETRY_DELAYS = (0.05, 0.2, 0.5)
"""Seconds before each retry on a file that is open elsewhere, as in a virus scanner."""
_log = logging.getLogger("teamgp")


class _Record(msgspec.Struct):
    task: dict[str, Any]
    preset: str
    seed: int
    settings: dict[str, Any]
    start_from: list[list[dict[str, str]]]


class StoredFrontEntry(msgspec.Struct):
    size: int
    controller: str


def create_run_directory(task_name: str) -> Path:
    """Create the first unused `runs/TASK_NAME-N` atomically, and return its path."""
    stem, runs = re.sub(r"[^\w-]+", "-", task_name), Path("runs")
    _create_directory(runs)
    for suffix in itertools.count(1):
        with suppress(FileExistsError):
            (directory := runs / f"{stem}-{suffix}").mkdir()
            break
    return directory


def _create_directory(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise NotADirectoryError(
            f"cannot write a run in {path}: {error.filename} is a file, or a broken symlink"
        ) from None


class RunDirectory:
    """The paths of a run's files, and the atomic writes to them."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.record = self.path / "run.json"
        self.checkpoint = self.path / "checkpoint.npz"
        self.controller = self.path / "controller.toml"
        self.front = self.path / "front.json"
        self.history = self.path / "history.csv"
        self.fitness_plot = self.path / "fitness.png"
        self.animation = self.path / "result.gif"
        self.picture = self.path / "result.png"
        self.lock = self.path / ".lock"
        self.holds_another_run = False
        self._unwritten_record = b""

    def _list_files(self) -> list[Path]:
        pictures = self.fitness_plot, self.animation, self.picture
        return [self.controller, self.checkpoint, self.front, self.history, *pictures, self.record]

    @contextmanager
    def hold_lock(self) -> Iterator[None]:
        """Create the directory, and exclude other runs from it within the block."""
        import filelock  # slow to import, and most runs have no directory

        _create_directory(self.path)
        lock: filelock.BaseFileLock = filelock.FileLock(self.lock)
        try:
            try:
                lock.acquire(blocking=False)
            except OSError as error:
                if error.errno not in (errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP):
                    raise
                # The file system has no `flock`, as on some NFS mounts.
                lock = filelock.SoftFileLock(self.path / ".soft-lock")
                lock.acquire(blocking=False)
        except filelock.Timeout:
            raise BlockingIOError(
                f"another run is still using {self.path}: it holds {lock.lock_file}"
            ) from None
        try:
            for file in self._list_files():
                remove_temporary_files(file)
            yield
        finally:
            lock.release()

    def begin_run(self, record: dict[str, Any], *, resume: bool, overwrite: bool) -> None:
        """Start the run that `record` describes. A previous run stays until the first `write`."""
        existing_files = [file for file in self._list_files() if file.exists()]
        if existing_files and not (resume or overwrite):
            raise FileExistsError(
                f"{self.path} already holds {existing_files[0].name}; "
                "choose another directory, or ask to resume or to overwrite"
            )
        record = {"format": FORMAT, "version": version("teamgp"), **record}
        self._unwritten_record = (json.dumps(record, indent=2) + "\n").encode()
        self.holds_another_run = bool(existing_files) and overwrite
        if not existing_files:
            self.write({}, is_final=False)

    def read_record(self) -> dict[str, Any]:
        """Return the contents of `run.json`, migrated to the current format."""
        if not self.record.exists():
            raise FileNotFoundError(f"nothing to resume: {self.path} has no {self.record.name}")
        text = read_text(self.record, MAX_FILE_BYTES)
        try:
            fields = json.loads(text)
            check_format(fields["format"], FORMAT)
            record = msgspec.structs.asdict(msgspec.convert(fields, _Record))
            migrate_run_record(record, fields["format"])
        except (LookupError, TypeError, json.JSONDecodeError, msgspec.ValidationError) as error:
            raise ValueError(f"{self.record}: the record is damaged ({error})") from None
        except ValueError as error:
            raise ValueError(f"{self.record}: {error}") from None
        return record

    def read_state(self, primitives: Primitives) -> State | None:
        """Return the checkpointed state, or None if the run stopped before its first save."""
        if self.checkpoint.exists():
            return load_checkpoint(self.checkpoint, primitives)
        for result in filter(Path.exists, [self.controller, self.front, self.history]):
            raise FileNotFoundError(
                f"cannot resume {self.path}: it holds {result.name} but no {self.checkpoint.name}; "
                "start a new run from its controller with start_from= (--start-from)"
            )
        return None

    def read_work(self) -> int:
        """Return the `work` in the last row of `history.csv`."""
        rows = list(
            csv.DictReader(read_text(self.history, MAX_FILE_BYTES).splitlines(), restval="")
        )
        return int(rows[-1]["work"])

    def read_front(self) -> list[StoredFrontEntry]:
        """Return the entries of `front.json`, smallest first."""
        if not self.front.is_file():
            raise FileNotFoundError(
                f"{self.path} has no {self.front.name}; to choose by size, give a run directory "
                "(an older run gains the file when it is resumed)"
            )
        try:
            return msgspec.convert(json.loads(self.front.read_bytes()), list[StoredFrontEntry])
        except ValueError as error:
            raise ValueError(f"{self.front}: the file is damaged ({error})") from None

    def read_front_controller(self, size: int) -> str:
        """Return the controller text of the front's best team with at most `size` nodes."""
        entries = self.read_front()
        return entries[find_largest_within([entry.size for entry in entries], size)].controller

    def write(self, contents: dict[Path, bytes], *, is_final: bool) -> None:
        """Write all the files in `contents` or, if the disk is full, none.

        Windows refuses to replace a file that a program holds open. Such a file is left for the
        next save or, if `is_final`, written under another name.
        """
        if self._unwritten_record:
            contents = {self.record: self._unwritten_record} | contents
        with write_temporary_files(contents) as temporary_files:
            if self.holds_another_run:
                self._replace_previous_run(temporary_files.pop(self.record), temporary_files)
            for path, temporary_file in temporary_files.items():
                if _try_replace(temporary_file, path, _RETRY_DELAYS if is_final else ()):
                    if path == self.record:
                        self._unwritten_record = b""
                elif is_final:
                    fallback_path = temporary_file.replace(path.with_stem(f"{path.stem}-new"))
                    _log.warning("%s is in use, so the newest version is %s", path, fallback_path)

    def _replace_previous_run(self, record: Path, temporary_files: dict[Path, Path]) -> None:
        # The old checkpoint goes first: killed at any point, the directory never pairs one run's
        # record with the other's checkpoint.
        old_checkpoint = make_temporary_path(self.checkpoint)
        with suppress(FileNotFoundError):
            self.checkpoint.replace(old_checkpoint)
        try:
            record.replace(self.record.resolve())
        except OSError:
            with suppress(FileNotFoundError):
                old_checkpoint.replace(self.checkpoint)
            raise
        self.holds_another_run, self._unwritten_record = False, b""
        for file in {old_checkpoint, *self._list_files()} - {self.record, *temporary_files}:
            with suppress(PermissionError):
                file.unlink(missing_ok=True)


def _try_replace(temporary_file: Path, path: Path, delays: Sequence[float]) -> bool:
    for delay in (0, *delays):
        time.sleep(delay)
        with suppress(PermissionError):
            temporary_file.replace(path.resolve())
            return True
    return False


def encode_history(history: Sequence[HistoryRow]) -> bytes:
    """Return the contents of `history.csv`."""
    table = io.StringIO()
    csv.writer(table, lineterminator="\n").writerows([HistoryRow._fields, *history])
    return table.getvalue().encode()
