"""The real command, stopped in each way that a night's run can be. benchmarks/bundles.py kills at random."""

import os
import signal
import subprocess

import pytest
from archive.audits import command, result, save_data

import claimforge as cf

resource = pytest.importorskip("resource")


def audit(data, out, stop="", file_size=None):
    def limit():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits it ignored
        if file_size:
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_size, file_size))

    env = os.environ | {"STOP": stop, "OMP_NUM_THREADS": "1"}
    return subprocess.run(command(data, out), env=env, preexec_fn=limit, capture_output=True, text=True)


def test_an_audit_that_is_stopped_three_ways_ends_as_an_unbroken_one(tmp_path):
    data, whole, out = save_data(tmp_path, 1100), tmp_path / "whole", tmp_path / "broken"
    unbroken = audit(data, whole)
    assert unbroken.returncode == 0, unbroken.stderr
    saved = 0
    for how, status, said in [
        ({"file_size": 70_000}, 2, "run the same audit again"),
        ({"stop": "SIGINT 330"}, 2, "interrupted"),
        ({"stop": "SIGKILL 480"}, -signal.SIGKILL, ""),
    ]:
        stopped = audit(data, out, **how)
        assert (stopped.returncode, said in stopped.stderr) == (status, True), stopped.stderr
        assert "Traceback" not in stopped.stderr
        with pytest.raises(cf.InputError, match="unfinished audit"):
            cf.load(out)
        assert saved < (saved := (out / "unfinished.sqlite").stat().st_size)
    assert audit(data, out).returncode == 0
    assert result(out) == result(whole)
