"""The tutorial notebook. `pytest -m notebook` runs it in a real kernel."""

import json

import pytest


@pytest.fixture
def tutorial(pytestconfig):
    return pytestconfig.rootpath / "examples" / "tutorial.ipynb"


def test_tutorial_is_stored_without_outputs(tutorial):
    cells = json.loads(tutorial.read_text(encoding="utf-8"))["cells"]
    assert cells
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


@pytest.mark.notebook
@pytest.mark.filterwarnings("ignore")
def test_tutorial_runs_in_kernel_without_display(tutorial, no_display, tmp_path):
    import nbclient
    import nbformat

    notebook = nbformat.read(tutorial, as_version=4)
    resources = {"metadata": {"path": tmp_path}}
    nbclient.NotebookClient(notebook, timeout=900, resources=resources).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    html = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    for expected in ("<progress", "(done)", "image/png", "image/gif", "<td>success</td>"):
        assert expected in html
    assert any("image/png" in output.get("data", {}) for output in outputs)
