import nbclient
import nbformat

import filit_jax
from tests import tiny


def test_the_notebook_runs_and_shows_progress_and_pictures(real_resnet, tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "1")
    notebook = nbformat.read(tiny.ROOT / "notebooks/teach_a_class.ipynb", 4)
    notebook.cells.insert(2, nbformat.v4.new_code_cell("STEPS = 1"))
    # A kernel's own arguments would make absl fail, if anything parsed them.
    check = "from absl import flags\nassert not flags.FLAGS.is_parsed()"
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    nbclient.NotebookClient(notebook, timeout=300).execute(cwd=tmp_path)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 4
    assert '<progress value="1" max="1">' in str(outputs)
    assert "Devices: [Cpu" in str(outputs)
    assert "Bytes that changed: 0\n" in [output.get("text") for output in outputs]
    pack = filit_jax.load_pack(tmp_path / "my-class.safetensors")
    assert filit_jax.add(filit_jax.load("outdoors"), pack).classes[-1] == "lavender"
