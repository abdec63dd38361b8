import errno
import itertools
import os
import signal
import sys

import numpy as np
import pytest
from synthetic import make_bundle

import claimforge as cf
from claimforge.evidence import journal
from claimforge.evidence.bundle import write_bundle
from claimforge.evidence.workspace import Workspace

OLD, NEW = make_bundle("overturned", rows=5), make_bundle(rows=6, store_inputs=False)
WORK = {"points": np.arange(6.0).reshape(2, 3).T, "found": np.array([True]), "n": np.array(3)}

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "runs/a"


def begin(out, identity="a", **options):
    with Workspace(out, identity, **options) as workspace:
        workspace.remember("unit", WORK)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_progress_is_recalled_and_then_gives_way_to_the_bundle(out, monkeypatch):
    monkeypatch.setattr(journal, "PART", 100)
    begin(out)
    with pytest.raises(cf.InputError, match="unfinished audit"):
        cf.load(out)
    with Workspace(out, "a") as workspace:
        assert workspace.resumed
        np.testing.assert_equal(workspace.recall("unit"), WORK)
        assert workspace.recall("other") is None
        workspace.remember("unit", {})
        assert workspace.recall("unit") == {}
        workspace.finish(NEW)
    assert cf.verify(out).digest == NEW.digest
    assert cf.verify(out)


def test_without_a_folder_nothing_is_stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Workspace(None, "a") as workspace:
        workspace.remember("unit", WORK)
        assert workspace.recall("unit") is None
        workspace.finish(NEW)
    assert not any(tmp_path.iterdir())


def test_an_early_failure_leaves_no_folder(out, tmp_path):
    with pytest.raises(KeyboardInterrupt), Workspace(out, "a"):
        raise KeyboardInterrupt
    assert not any(tmp_path.iterdir())


def test_the_working_directory_can_be_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Workspace(".", "a") as workspace:
        workspace.finish(NEW)
    assert cf.verify(".")


@pytest.mark.parametrize("overwrite", [False, True])
def test_two_audits_cannot_share_a_folder(out, overwrite):
    with Workspace(out, "a") as first:
        with pytest.raises(cf.InputError, match="another audit is running"):
            begin(out, overwrite=overwrite)
        first.finish(NEW)
    assert cf.verify(out)


def test_a_finished_bundle_is_replaced_only_when_asked_and_only_at_the_end(out):
    before = contents(write_bundle(OLD, out))
    with pytest.raises(cf.InputError, match="finished bundle"):
        begin(out)
    assert contents(out) == before
    begin(out, overwrite=True)
    assert cf.load(out).bundle.digest == OLD.digest
    with pytest.raises(cf.InputError, match="finished bundle"):
        begin(out)
    with Workspace(out, "a", overwrite=True) as workspace:
        assert workspace.resumed
        workspace.finish(NEW)
    assert cf.verify(out)
    assert cf.load(out).bundle.digest == NEW.digest


def test_another_audits_progress_is_kept_until_the_new_one_is_complete(out):
    begin(out)
    with pytest.raises(cf.InputError, match="different audit"):
        begin(out, "b")
    with Workspace(out, "b", overwrite=True) as workspace:
        assert workspace.recall("unit") is None
        workspace.remember("unit", {})
    with Workspace(out, "a", overwrite=True) as workspace:
        np.testing.assert_equal(workspace.recall("unit"), WORK)


@pytest.mark.parametrize("name", ["notes.txt", "data/rows.csv", "data/mine.npz", "bagit.txt"])
def test_foreign_files_are_never_replaced(out, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("mine")
    with pytest.raises(cf.InputError, match=name):
        begin(out, overwrite=True)
    assert contents(out) == {out / name: b"mine"}


def test_a_stray_file_does_not_cost_the_progress(out):
    begin(out)
    (out / "nohup.out").write_text("log")
    with Workspace(out, "a") as workspace:
        workspace.finish(NEW)
    assert (out / "nohup.out").read_text() == "log"


def test_damaged_progress_is_named(out):
    begin(out)
    (out / "unfinished.sqlite").write_bytes(b"x" * 4096)
    with pytest.raises(cf.InputError, match=r"damaged; delete unfinished\.sqlite"):
        begin(out)


def test_a_disk_that_fills_during_the_search(out):
    begin(out)
    with Workspace(out, "a") as workspace:
        workspace._journal._db.execute("PRAGMA max_page_count = 20")  # SQLite then reports a full disk
        with pytest.raises(cf.InputError, match=r"is full.*resumes"):
            workspace.remember("large", {"a": np.zeros(10**5)})
    with Workspace(out, "a") as workspace:
        assert workspace.recall("large") is None
        np.testing.assert_equal(workspace.recall("unit"), WORK)


def test_a_disk_that_fills_during_the_last_write(out, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(write_bundle(OLD, out))
    begin(out, overwrite=True)
    with monkeypatch.context() as patch, Workspace(out, "a", overwrite=True) as workspace:
        patch.setattr(os, "fsync", full)
        with pytest.raises(cf.InputError, match="is full"):
            workspace.finish(NEW)
    assert contents(out).items() > before.items()
    with Workspace(out, "a", overwrite=True) as workspace:
        assert workspace.resumed
        workspace.finish(NEW)
    assert cf.verify(out)


def killed_at(step, out, overwrite):
    """Finishes in a child that dies before its `step`th operation on a file. False if it got through."""
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return status != 0
    steps = itertools.count()

    def watch(event, _):
        if event in ("open", "os.rename", "os.remove", "os.mkdir", "os.rmdir") and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.addaudithook(watch)
        with Workspace(out, "a", overwrite) as workspace:
            workspace.finish(NEW)
        os._exit(0)
    finally:
        os._exit(1)


@forks
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_kill_at_every_step_leaves_progress_or_a_whole_bundle(tmp_path, overwrite):
    NEW.files()  # so that the child has nothing to import
    for step in itertools.count():
        out = tmp_path / str(step)
        if overwrite:
            write_bundle(OLD, out)
        begin(out, overwrite=overwrite)
        if not killed_at(step, out, overwrite):
            break
        if (out / "bagit.txt").exists():
            assert cf.load(out).bundle.files() in (OLD.files(), NEW.files())
        else:
            with pytest.raises(cf.InputError, match="unfinished"):
                cf.load(out)
        if (out / "unfinished.sqlite").exists():
            with Workspace(out, "a", overwrite) as workspace:
                np.testing.assert_equal(workspace.recall("unit"), WORK)
                workspace.finish(NEW)
        assert {p.relative_to(out).as_posix(): c for p, c in contents(out).items()} == NEW.files()
    assert step > 20
