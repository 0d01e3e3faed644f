import os
import stat
from pathlib import Path

import pytest

from tsbatch import InputError
from tsbatch.files import replacing


def test_a_failure_leaves_the_earlier_file_and_no_litter(tmp_path):
    target = tmp_path / "out.csv"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(target) as scratch:  # noqa: PT012
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), target.read_text()) == ([target], "old")


def test_a_link_and_the_permissions_are_kept(tmp_path):
    target, link = tmp_path / "private.csv", tmp_path / "link.csv"
    target.touch(0o600)
    link.symlink_to(target)
    with replacing(link) as scratch:
        scratch.write_text("new")
    assert link.is_symlink()
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == ("new", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with replacing(tmp_path / "pipe") as path:
        assert path == tmp_path / "pipe"
    assert path.is_fifo()


@pytest.mark.parametrize("name", ["", "absent/out.csv"])
def test_a_place_that_cannot_be_written_is_named(tmp_path, name):
    with pytest.raises(InputError, match="Cannot write"), replacing(tmp_path / name):
        pass


@pytest.mark.parametrize("name", ["/dev/fd/{}", "/proc/self/fd/{}", "/proc/thread-self/fd/{}"])
@pytest.mark.parametrize("mode", ["ab", "wb"])
def test_an_open_file_is_continued(tmp_path, name, mode):
    target, link = tmp_path / "all.csv", tmp_path / "link.png"
    with target.open(mode, buffering=0) as file:
        link.symlink_to(name.format(file.fileno()))
        file.write(b"before ")
        for path in link, link.readlink():
            with replacing(path) as scratch:
                scratch.write_text("ours ")
        with pytest.raises(KeyboardInterrupt), replacing(link) as scratch:  # noqa: PT012
            scratch.write_text("half ")
            raise KeyboardInterrupt
        file.write(b"after")
    assert target.read_text() == "before ours ours after"


def test_a_file_that_is_open_for_reading_is_left_alone(tmp_path):
    (tmp_path / "in.csv").write_text("old")
    with (tmp_path / "in.csv").open() as file:
        path = Path(f"/dev/fd/{file.fileno()}")
        with pytest.raises(InputError, match="Cannot write"), replacing(path):
            pass
    assert (tmp_path / "in.csv").read_text() == "old"


def test_the_file_is_synced_before_its_rename_and_the_folder_after(tmp_path, monkeypatch):
    target, synced = tmp_path / "out.csv", []
    monkeypatch.setattr(
        os, "fsync", lambda it: synced.append((os.fstat(it).st_ino, target.exists()))
    )
    with replacing(target) as scratch:
        scratch.write_text("new")
    assert synced == [(target.stat().st_ino, False), (tmp_path.stat().st_ino, True)]
