"""What a notebook shows."""

import base64
import io
import re
import sys
from types import SimpleNamespace

import pytest
from PIL import Image

from teamgp.core.measure import RETURN, History
from teamgp.experiments import evaluate, find_policy
from teamgp.experiments import watch as watch_module
from teamgp.gp_agents import ProgramPolicy, RegressionPolicy, TableTransport, evolve
from teamgp.render.plots import plot_history

MARKUP = '<b onclick="x">$a$</b>'


@pytest.fixture
def outputs(monkeypatch, no_display):
    """A fake IPython. Each output is the list of its successive versions."""
    outputs = []

    def display(formats, **_):
        outputs.append(versions := [formats["text/html"]])
        return SimpleNamespace(update=lambda formats, raw: versions.append(formats["text/html"]))

    shell = SimpleNamespace(kernel=object())
    ipython = SimpleNamespace(get_ipython=lambda: shell, display=SimpleNamespace(display=display))
    ipython.version_info = (9, 0)  # matplotlib reads it when it first creates a canvas
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    return outputs


def decode_image(html):
    return Image.open(io.BytesIO(base64.b64decode(re.search(r'base64,([^"]+)', html)[1])))


def evolve_small_run(**options):
    task = TableTransport(size=12, n_obstacles=6, max_cycles=20)
    return evolve(task, "paper", generations=3, population=30, jobs=1, **options)


def test_run_displays_one_progress_bar_and_curves(outputs):
    callbacks = []
    run = evolve_small_run(on_generation=callbacks.append)
    assert evolve_small_run(quiet=True).history == run.history
    (bar,) = outputs
    assert len(callbacks) == 3
    assert re.search(r'value="1.000".*generation 3.*\(done\)', bar[-1])
    assert decode_image(run._repr_html_()).format == "PNG"
    assert "\n" not in repr(run) + repr(run.policy) + repr(run.front)


def test_inline_gif_stops_at_tick_limit(outputs, monkeypatch):
    monkeypatch.setattr(watch_module, "MAX_INLINE_TICKS", 3)
    for ticks in (3, 4):
        watch_module.watch("random", size=12, n_obstacles=0, max_cycles=ticks)
    assert [decode_image(html).n_frames for (html,) in outputs] == [13, 13]
    assert ["The first 3 steps" in html for (html,) in outputs] == [False, True]


def test_inline_gif_stops_at_byte_limit(outputs, monkeypatch):
    monkeypatch.setattr(watch_module, "MAX_INLINE_BYTES", 30_000)
    watch_module.watch("random")
    assert 40_000 < len(outputs[0][0]) < 60_000
    assert "The first" in outputs[0][0]


def test_controller_html_is_picture_or_truncated_text():
    assert decode_image(find_policy("scripted")._repr_html_()).format == "PNG"
    huge = ProgramPolicy([{"tree": "(PROG2 AVOID " * 3000 + "FORWARD" + ")" * 3000}])
    assert re.fullmatch(r"(?s).{20000,22000}prints the rest.</pre>", huge._repr_html_())


def test_html_escapes_user_text(outputs):
    formula = RegressionPolicy(['(+ "<i>" 1.0)'], inputs=["<i>"])
    program = find_policy("scripted")
    formula.name = program.name = MARKUP
    watch_module.watch(program, max_cycles=1)
    scores = evaluate(program, episodes=2)._repr_html_()
    assert "<td>success</td>" in scores
    assert "$a$" not in scores
    for html in (formula._repr_html_(), program._repr_html_(), scores, outputs[0][0]):
        assert "&lt;b onclick=&quot;x&quot;&gt;" in html
        assert not re.search("<b |<i>", html)


def test_history_plot_uses_sign_and_name_of_measure():
    fitness = dict.fromkeys(["median_fitness", "best_fitness", "champion_fitness"], -500.0)
    row = {"generation": 0, "mean_size": 3, "best_size": 3, "champion_size": 3, **fitness}
    figure = plot_history(History([row], RETURN))
    assert figure.axes[0].get_title("left") == "Return (higher is better)"
    assert [line.get_ydata()[0] for line in figure.axes[0].lines] == [500] * 3
    assert figure._repr_png_().startswith(b"\x89PNG")
