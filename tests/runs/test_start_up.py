"""Loading JAX would be a good part of a short run, so only a run that compiles steps does."""

import subprocess
import sys

from tests.support import write_federation


def test_a_default_run_does_not_load_jax(tmp_path):
    program = "import sys, evenhand; evenhand.train(sys.argv[1], out=sys.argv[2])\n"
    program += "print('jax' in sys.modules)"
    command = [sys.executable, "-c", program, write_federation(tmp_path), tmp_path / "run"]
    assert subprocess.check_output(command, text=True).strip() == "False"
