"""`teamgp show`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import POLICY_HELP, Plugins


def show(
    policy: Annotated[str, Argument(help=POLICY_HELP)],
    picture: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the trees to a .png, .svg or .pdf file.")
    ] = None,
    simplify: Annotated[
        bool, Option("--simplify/--raw", help="Drop dead code first; behaviour stays the same.")
    ] = True,
    tree: Annotated[bool, Option("--tree", help="Print formulas as indented trees.")] = False,
    size: Annotated[
        int | None,
        Option(metavar="NODES", help="From a run directory: its best team of at most this size."),
    ] = None,
    save: Annotated[
        Path | None, Option(metavar="FILE", help="Also write what is shown as a controller file.")
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Print a controller's trees, simplified, or draw them."""
    from ..experiments.show import find_controller, save_trees
    from ..render.output_files import require_replaceable

    original = find_controller(policy, size)
    controller = original.simplified() if simplify and (save or picture) else original
    if save:
        require_replaceable(save, "controller")
    if picture:
        save_trees(controller, picture)
    print(f"Wrote {picture}" if picture else "\n".join(original.iter_text_lines(simplify, tree)))
    if save:
        controller.save(save)
        print(f"Wrote {save}")
