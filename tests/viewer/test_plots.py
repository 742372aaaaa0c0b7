"""Tree pictures, and users' text in figures."""

import io

import numpy as np
import pytest
from matplotlib.text import Text
from PIL import Image

from teamgp.gp_agents import ProgramPolicy
from teamgp.render.charts.figures import create_figure, escape_label, style_axes
from teamgp.render.charts.front_plot import plot_front
from teamgp.render.charts.tree_plot import PAGE_HEIGHT, PAGE_WIDTH, plot_trees
from teamgp.render.outline import Outline
from teamgp.render.plots import plot_members

BRANCH = "(IF-OBSTACLE (PROG2 TURN-CARRY-GATE AVOID) "


def test_tree_picture_has_one_colour_per_node_kind():
    labels = ["PROG3", "IF-FLAG", "SET-FLAG", "SIGNAL", "TURN-LEFT", "FORWARD"]
    policy = ProgramPolicy([{"tree": "({} ({} {} {}) {} {})".format(*labels)}])
    _, *nodes = plot_trees(policy.to_outlines()).axes[0].texts
    assert len({node.get_bbox_patch().get_facecolor() for node in nodes}) == len(labels)


@pytest.mark.parametrize(("member_count", "depth"), [(1, 0), (8, 5), (1, 60)])
def test_tree_picture_fits_page_without_overlap(member_count, depth):
    members = [{"tree": BRANCH * depth + "STOP" + ")" * depth}] * member_count
    figure = plot_trees(ProgramPolicy(members).to_outlines(), file := io.BytesIO())
    assert (figure.get_size_inches() <= (PAGE_WIDTH + 1e-9, PAGE_HEIGHT + 1e-9)).all()
    assert Image.open(file).width < 2000
    boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", ["$^$", "two\nlines\t", "方法 한국어", "\U0001d49c"])
def test_plots_draw_any_text_without_warning(text):
    x = np.arange(3.0)
    figures = [
        plot_trees([Outline(text, [text], [1])], io.BytesIO()),
        plot_front([1, 2], [1, 0.01], 0, text, io.BytesIO()),
        plot_members(x, x, x, x[None], np.zeros(3, int), io.BytesIO(), text),
    ]
    for figure in figures:
        assert any(escape_label(text.split()[0]) in t.get_text() for t in figure.findobj(Text))


def test_label_uses_fallback_font_or_escape_sequence():
    script_a, unassigned = "\U0001d49c", "\u0378"  # matplotlib's STIX font has the first
    figure = create_figure((2, 2))
    style_axes(figure.subplots(), f"$1 {script_a}{unassigned}")
    figure.savefig(io.BytesIO())
    assert figure.axes[0].get_title("left") == rf"\$1 {script_a}\u0378"
