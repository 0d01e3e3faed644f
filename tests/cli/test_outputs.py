"""What a command writes, and leaves behind when it is redirected or stopped."""

import os
import signal
import subprocess
import time

import pandas as pd
import pytest

from tests.cli.test_terminal import COMMAND, EARTH


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_an_output_that_the_shell_opened_is_appended_to(tmp_path, stream):
    (tmp_path / "all.csv").write_text("earlier\n")
    with (tmp_path / "all.csv").open("a") as file:
        command = [*COMMAND, "forecast", EARTH, "--horizon", "2", "-q", "-o", f"/dev/{stream}"]
        subprocess.run(command, check=True, **{stream: file})
    lines = (tmp_path / "all.csv").read_text().splitlines()
    assert lines[0] == "earlier"
    assert sum(line.startswith("Mauna Loa CO2,") for line in lines) == 2


def test_two_outputs_cannot_share_the_file_behind_standard_output(tmp_path):
    with (tmp_path / "all.csv").open("a") as file:
        command = [*COMMAND, "score", EARTH, "--summary", "/dev/stdout"]
        done = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, "Two outputs" in done.stderr) == (2, True)


def waiting_for_input(folder, *prefix):
    """A command with its outputs begun, and its standard input partly copied."""
    outputs = "-o", folder / "out.csv", "--plot", folder / "out.png", "--state", folder / "state.db"
    process = subprocess.Popen(
        [*prefix, *COMMAND, "score", "-", *outputs],
        stdin=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(folder)},
    )
    process.stdin.write(EARTH.read_bytes())
    process.stdin.flush()
    for _ in range(2000):
        if list(folder.glob("tsbatch-*/input")):
            return process
        assert process.poll() is None
        time.sleep(0.05)
    process.kill()
    pytest.fail("The command never read its input.")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_scratch_files_and_gives_its_usual_status(tmp_path, number):
    (tmp_path / "out.csv").write_text("old")
    with waiting_for_input(tmp_path) as process:
        process.send_signal(number)
        assert process.wait() == -number
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.csv"]
    assert (tmp_path / "out.csv").read_text() == "old"


def test_nohup_is_heeded(tmp_path):
    with waiting_for_input(tmp_path, "nohup") as process:
        process.send_signal(signal.SIGHUP)
    assert process.returncode == 0


def test_a_signal_ends_a_command_whose_pipe_is_never_read():
    with subprocess.Popen([*COMMAND, "score", EARTH], stdout=subprocess.PIPE) as process:
        process.stdout.read(1)
        process.terminate()
        assert process.wait(60) in (-signal.SIGTERM, 128 + signal.SIGTERM)


def test_a_clean_up_that_blocks_leaves_no_scratch_files(tmp_path):
    """So long a summary is written by a thread, which a signal cannot interrupt."""
    rows = pd.DataFrame({"unique_id": range(50_000), "ds": 1, "y": 1.0})
    rows.to_csv(tmp_path / "in.csv", index=False)
    command = [*COMMAND, "score", "in.csv", "-o", "out.csv", "--summary", "-"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.read(10_000)
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_a_stream_in_opening_hours_writes_its_times_as_a_table_does(cli):
    """The next step is at midnight, which alone would be written as a date."""
    hours = pd.date_range("2026-01-05", periods=24 * 42, freq="h")
    rows = pd.DataFrame({"ds": hours[hours.hour < 8]})
    rows.assign(y=rows.index % 8).to_csv("in.csv", index=False)
    whole = cli("forecast in.csv --horizon 1").out
    assert "2026-02-16 00:00:00" in whole
    assert cli("forecast in.csv --horizon 1 --state state.db").out == whole
