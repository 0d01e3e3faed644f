import os
import stat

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
