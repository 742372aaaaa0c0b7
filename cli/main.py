"""The command's entry point. Commands import what they need as they run, so --help is quick."""

import gc
import io
import opcode
import os
import signal
import sys
import time

import typer

from .cross_play import cross_play
from .edit import edit
from .evaluate import evaluate
from .evolve import evolve
from .play import play
from .report import report
from .reproduce import reproduce
from .show import show
from .watch import watch

_SECONDS_TO_SAVE = 2.0

app = typer.Typer(
    help="Evolve, watch and score cooperating teams.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (evolve, watch, play, edit, show, evaluate, cross_play, report, reproduce):
    app.command()(command)


def _is_input_error(error: Exception) -> bool:
    """Return whether teamgp raised `error` about its input. Any other needs its traceback."""
    if hasattr(error, "__notes__"):  # `mark_user_code` notes errors from users' code
        return False
    if isinstance(error, OSError | ImportError):
        return True
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    assert last is not None
    is_explicit_raise = last.tb_frame.f_code.co_code[last.tb_lasti] == opcode.opmap["RAISE_VARARGS"]
    return is_explicit_raise and last.tb_frame.f_globals.get("__name__", "").startswith("teamgp.")


def _handle_first_interrupt(*_: object) -> None:
    """The first Ctrl-C lets a command save its work. A later one ends the process quietly."""
    first = time.monotonic()

    def handle_later_interrupt(*_: object) -> None:
        # A quick second press, or a launcher that passes the signal on, must not cost the save.
        if time.monotonic() - first > _SECONDS_TO_SAVE:
            _exit_immediately()

    signal.signal(signal.SIGINT, handle_later_interrupt)
    raise KeyboardInterrupt


def _exit_immediately() -> None:
    from multiprocessing import active_children

    for worker in active_children():
        worker.terminate()
    if sys.stderr.isatty():
        os.write(sys.stderr.fileno(), b"\x1b[?25h\n")  # a progress bar hides the cursor
    os._exit(130)


def main() -> None:
    gc.set_threshold(50_000)  # Importing Numba makes many objects, none of them garbage.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Windows would give a file or a pipe cp1252
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _handle_first_interrupt)
    try:
        app()
    except (ValueError, TypeError, OSError, ImportError) as error:
        if not _is_input_error(error):
            raise
        print(f"teamgp: {error}", file=sys.stderr)
        sys.exit(1)
