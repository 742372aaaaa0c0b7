"""The `teamgp` command, as a user runs it."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from teamgp.cli import options as cli_options
from teamgp.cli.main import main
from teamgp.core.validation import import_extra
from teamgp.envs.table_transport_v0 import LEVELS
from teamgp.experiments.playing.lookup import BASELINES
from teamgp.gp_agents import load_policy

TEAMGP = Path(sys.executable).with_name("teamgp")
QUICK = "--population 30 --generations 2"


@pytest.fixture
def teamgp(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty directory, and gives its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(arguments):
        monkeypatch.setattr(sys, "argv", ["teamgp", *shlex.split(arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run


def test_evolve_scores_and_writes_to_a_new_directory_each_time(teamgp):
    for number in (1, 2):
        code, out, _ = teamgp(f"evolve {QUICK} --set reach=3 --set selection=lexicase")
        assert (code, "1,000 episodes" in out) == (0, True)
        names = {path.name for path in Path(f"runs/transport-{number}").iterdir()}
        assert names >= {"controller.toml", "history.csv", "fitness.png", "result.gif"}
    record = json.loads(Path("runs/transport-2/run.json").read_text())
    assert (record["task"]["env"]["reach"], record["settings"]["selection"]) == (3, "lexicase")
    scores = json.loads(teamgp("evaluate runs/transport-2 --episodes 2 --json")[1])
    assert scores[0]["settings"].items() >= {"level": "paper", "reach": 3, "n_robots": 4}.items()


@pytest.mark.parametrize(
    "task", ["--map map.txt", "sin --set n_points=20", "Pendulum-v1 --set env.g=9.0"]
)
@pytest.mark.slow
def test_a_run_resumes_from_its_directory_alone(teamgp, task):
    Path("map.txt").write_text("R...T....G")
    options = "--jobs 1 --set validation_cases=2 --set cases=3" if "Pendulum" in task else ""
    assert teamgp(f"evolve {task} {QUICK} {options} --out run")[0] == 0
    saved = Path("run/controller.toml").read_text()
    assert teamgp("evolve --resume --out run --jobs 1")[0] == 0
    assert Path("run/controller.toml").read_text() == saved


def test_evaluate_prints_json_or_a_table_in_which_names_stay_text(teamgp):
    load_policy("transport").save("[red].toml")
    first, second = json.loads(teamgp("evaluate scripted [red].toml --episodes 50 --json")[1])
    assert (first["policy"], first["level"], first["episodes"]) == ("scripted", "paper", 50)
    low, high = first["success_rate_interval"]
    assert 0 <= low <= first["success_rate"] <= high <= 1
    difference = second["mean_ticks"] - first["mean_ticks"]
    assert second["difference"]["mean_ticks"] == pytest.approx(difference)
    assert "[red].toml" in teamgp("evaluate [red].toml --episodes 1")[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("evaluate bad.toml", "bad.toml: member 1, tree: column 1: unknown primitive 'AVIOD'"),
        ("evaluate scriptd", "did you mean 'scripted'"),
        ("evaluate transport sin", "cannot be compared"),
        ("evaluate transport --episodes 1001", "from 1 to 1,000"),
        ("evaluate transport --map bad.toml", "bad.toml: line 1, column 1"),
        ("evolve --level hard", "unknown level"),
        ("evolve sin --level tight", "for table transport"),
        ("evolve --set population", "KEY=VALUE"),
        ("evolve --set elite=2", "did you mean 'elites'"),
        ("evolve --set raech=1", "did you mean 'reach'"),
        ("evaluate transport --set raech=1", "did you mean 'reach'"),
        ("evaluate sin --set n_pints=1", "did you mean 'n_points'"),
        ("evaluate transport,scripted", "has 2 policies, but there are 4 robots"),
        ("evolve tight", "--level tight"),
        ("evolve --set seed=2", "unknown setting 'seed'"),
        ("evolve --start-from planner", "no trees"),
        ("evolve transprt", "did you mean 'transport'"),
        ("evolve --resume", "needs --out"),
    ],
)
def test_a_mistake_is_one_line_and_a_non_zero_exit(teamgp, arguments, cause):
    Path("bad.toml").write_text('format = 1\ntask = "table-transport"\n[[members]]\ntree = "AVIOD"')
    code, _, errors = teamgp(arguments)
    assert (code, cause in errors, "Traceback" in errors) == (1, True, False)
    assert not list(Path().glob("runs/*"))


def test_a_users_own_error_keeps_its_traceback(teamgp):
    Path("jammed_env.py").write_text(
        "import gymnasium\n"
        "def make(): raise ValueError('jammed')\n"
        "gymnasium.register('Jammed-v0', make)\n"
    )
    with pytest.raises(ValueError, match="jammed"):
        teamgp("evolve Jammed-v0 --import jammed_env.py")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_after_a_signal_resume_ends_as_an_uninterrupted_run_does(teamgp, signal_number):
    options = "--population 60 --generations 300 --set cases=16 --set validation_cases=50 --jobs 2"
    eager = "import teamgp.gp_agents.driver as e, teamgp.cli.main as m; e.CHECKPOINT_SECONDS = 0"
    # A test run in the background inherits an ignored Ctrl-C.
    restore_sigint = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [
        sys.executable,
        "-c",
        f"{eager}; {restore_sigint}; m.main()",
        "evolve",
        "--out",
        "cut",
    ]
    with subprocess.Popen([*command, *options.split()], stdout=subprocess.PIPE, text=True) as run:
        while run.poll() is None and not Path("cut/controller.toml").exists():
            time.sleep(0.005)
        run.send_signal(signal_number)
        output, _ = run.communicate()
    assert len(Path("cut/history.csv").read_text().splitlines()) < 300
    if signal_number == signal.SIGINT:
        assert (run.returncode, "teamgp evolve --resume --out cut" in output) == (130, True)
    assert teamgp("evolve --resume --out cut")[0] == teamgp(f"evolve {options} --out whole")[0] == 0
    for name in ("controller.toml", "history.csv"):
        assert Path("cut", name).read_text() == Path("whole", name).read_text()


def test_maps_and_levels_may_repeat(teamgp):
    Path("a.txt").write_text("R...T....G")
    Path("b.txt").write_text("G..T.....R")
    assert teamgp(f"evolve {QUICK} --map a.txt --map b.txt --out run")[0] == 0
    (maps,) = json.loads(teamgp("evaluate run --episodes 4 --json")[1])
    assert [item["layout"][0] for item in maps["settings"]["level"]] == ["R", "G"]
    assert "paper+tight" in teamgp("evaluate scripted --level paper --level tight --episodes 4")[1]


def test_evolve_accepts_maps_of_different_sizes(teamgp):
    Path("a.txt").write_text("R...T....G")
    Path("b.txt").write_text("G..T...R")
    assert teamgp(f"evolve {QUICK} --map a.txt --map b.txt --out run")[0] == 0


def test_a_bug_of_ours_keeps_its_traceback(teamgp, monkeypatch):
    monkeypatch.setattr("teamgp.experiments.show.find_controller", None)
    with pytest.raises(TypeError, match="not callable"):
        teamgp("show transport")


def test_trees_are_printed_whatever_the_encoding_of_the_output():
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    result = subprocess.run([TEAMGP, "show", "scripted"], capture_output=True, env=windows)
    assert "└─ STOP" in result.stdout.decode()


def test_cross_play_and_report_read_what_evaluate_writes(teamgp):
    cells = json.loads(teamgp("cross-play transport --partner scripted --episodes 8 --json")[1])
    assert [cell["partners"] for cell in cells] == ["itself", "scripted"]
    Path("scores.json").write_text(teamgp("evaluate scripted --set reach=3 --episodes 8 --json")[1])
    code, table, _ = teamgp("report Mine=scores.json --markdown")
    assert (code, "| Mine |" in table, "| paper, reach=3 | 0." in table) == (0, True, True)
    assert Path("report.png").exists()


def test_the_help_lists_the_levels_and_the_baselines_that_there_are():
    assert ({*cli_options.LEVELS}, {*cli_options.BASELINES}) == ({*LEVELS}, {*BASELINES})


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", TEAMGP, "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "reproduce" in result.stdout
    assert "numpy" not in result.stderr


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[cluster\]"'):
        import_extra("distributed", "cluster")


def test_set_reads_lists_and_never_overrules_an_option(teamgp):
    mix = "evaluate scripted --episodes 2 --level paper --level tight"
    assert "weights=[1.0, 2.5]" in teamgp(f"{mix} --set weights=1,2.5 --set gate=FALSE")[1]
    assert "level is given in two ways" in teamgp(f"{mix} --set level=cluttered")[2]
    assert "cannot change seed" in teamgp("watch --set seed=3")[2]


@pytest.mark.parametrize(
    ("levels", "name"),
    [("--level tight", "transport-tight"), ("--level tight --level paper", "transport")],
)
def test_watch_shows_the_levels_own_controller(teamgp, monkeypatch, levels, name):
    monkeypatch.setattr("teamgp.experiments.watch.watch", lambda source, **_: print(source))
    assert teamgp(f"watch {levels}")[1] == f"builtin:{name}\n"


def test_a_quick_second_ctrl_c_spares_the_save_and_a_later_one_ends_the_command():
    script = """if True:
        import signal
        from teamgp.cli import main

        def app():
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                signal.raise_signal(signal.SIGINT)
                print("saved", flush=True)
                main._SECONDS_TO_SAVE = -1
                signal.raise_signal(signal.SIGINT)
                print("still running")

        signal.signal(signal.SIGINT, signal.default_int_handler)
        main.app = app
        main.main()
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (130, "saved\n", "")


@pytest.mark.parametrize("name", ["random.py", "my.task.py"])
def test_a_file_that_cannot_be_imported_under_its_name_is_not_passed_over(teamgp, name):
    Path(name).write_text("")
    code, _, errors = teamgp(f"show scripted --import {name}")
    assert (code, "rename the file" in errors) == (1, True)
