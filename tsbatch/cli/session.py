"""What a command that works through input files needs: tables, an engine, progress and outputs."""

import os
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import pyarrow as pa
from numba.core import event
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from tsbatch.arrays import Ints
from tsbatch.backends.threads import usable_cores
from tsbatch.cli.flags import EngineFlags, OutputFlags, StateFlags
from tsbatch.cli.terminal import console, say, show_table
from tsbatch.engine.core import EngineCore, as_precision, open_for_one_call
from tsbatch.engine.jobs import Jobs
from tsbatch.engine.task import Result, Task, complete
from tsbatch.errors import InputError, Notices
from tsbatch.model.model import named_model
from tsbatch.streams.service import StreamService
from tsbatch.tables.future import FutureSource
from tsbatch.tables.options import Requirements, TableOptions
from tsbatch.tables.reader import read_files
from tsbatch.tables.table import SeriesTable
from tsbatch.tables.write.writer import ResultWriter, refuse_to_overwrite
from tsbatch.tasks.operation import Context, Operation

if TYPE_CHECKING:
    from tsbatch.cluster.client import Cluster

Built = TypeVar("Built")

_PREVIEW_ROWS = 20
_TABLES_AT_ONCE = 2
_STDOUT = Path("/dev/stdout")


class Session(ExitStack):
    """Output files appear under their names only if the block ends without an error."""

    def __init__(
        self,
        inputs: Sequence[Path],
        model: Path | None,
        table: TableOptions,
        engine: EngineFlags,
        output: OutputFlags,
        also_reads: Sequence[Path | None] = (),
        dask: str | None = None,
    ) -> None:
        super().__init__()
        self.model = named_model(model)
        as_precision(engine.precision)  # the engine opens only once the input has been read
        self.notices = Notices(
            lambda message: say(f"warning: {message}", "yellow"),
            lambda message: None if output.quiet else say(message),
            table.strict,
        )
        self.inputs, self._table, self._engine, self._output = inputs, table, engine, output
        self._protected = [path for path in (*inputs, model, *also_reads) if path is not None]
        self._claimed: set[Path] = set()
        self._dask = dask
        self._cluster: Cluster | None = None
        self._rows = 0
        self._shows_all = False
        self._progress = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            console=console(),
            transient=True,
            redirect_stdout=False,
            disable=output.quiet or not sys.stderr.isatty(),
        )
        self._bar = self._progress.add_task("Starting", total=None)

    def __enter__(self) -> Self:
        if self._dask is not None:
            from tsbatch.cluster.client import Cluster

            cluster = Cluster(self._dask, self.model, asdict(self._engine))
            self._cluster = self.enter_context(cluster)
        self.enter_context(
            event.install_listener("numba:compile", _CompileNotice(self.notices, self._progress))
        )
        return self

    def context(self) -> Context:
        threads = 1 if self._cluster else self._engine.threads or usable_cores()
        return Context(self.model, self._table, self.notices, threads=threads)

    @cached_property
    def engine(self) -> EngineCore:
        """Ask once the input has been read, since its size helps to choose a device."""
        with warnings.catch_warnings(record=True) as caught:
            engine = open_for_one_call(self.model, self._rows, **asdict(self._engine))
        for warning in caught:
            say(f"warning: {warning.message}", "yellow")
        return self.enter_context(engine)

    def tables(self, options: TableOptions, requirements: Requirements) -> Iterator[SeriesTable]:
        """The input's series, in tables of bounded size."""
        yield from self._tables(options, requirements)
        self._progress.stop()

    def _tables(self, options: TableOptions, requirements: Requirements) -> Iterator[SeriesTable]:
        self._progress.start()
        self.callback(self._progress.stop)
        yield from read_files(self.inputs, options, requirements, self.notices, self._report)

    def complete(self, task: Task[Result]) -> Result:
        return complete(task, self.engine, self._count)

    def complete_each(
        self, operation: Operation[Result], future: FutureSource | None = None
    ) -> Iterator[tuple[SeriesTable, Result]]:
        """The input's tables in order. One's features are made while the engine runs another's."""
        at_once = self._cluster.tables_at_once if self._cluster else _TABLES_AT_ONCE
        pool = ThreadPoolExecutor(at_once, "tsbatch-task")
        self.callback(pool.shutdown, wait=False)  # closing the engine ends what is under way
        pending: deque[tuple[SeriesTable, Future[Result]]] = deque()
        for table in self._tables(operation.options, operation.requirements):
            work = operation.prepare(table, future)
            if self._cluster:
                outcome = pool.submit(self._cluster.complete, work, self._rows)
                outcome.add_done_callback(partial(self._advance, work.steps))
            else:
                outcome = pool.submit(self.complete, work(self.engine.slots))
            pending.append((table, outcome))
            if len(pending) == at_once:
                table, outcome = pending.popleft()
                yield table, outcome.result()
        for table, outcome in pending:
            yield table, outcome.result()

    def with_state(
        self, build: Callable[[Context], Built], state: StateFlags, write: bool
    ) -> tuple[Built, StreamService | None]:
        """Ask first: the state decides the model, and is committed after all other outputs."""
        operation = build(self.context())  # checks its arguments before a state file is made
        if (address := state.address) is None:
            if state != StateFlags():
                raise InputError("--lateness and --stream-ttl are for streams. Add --state.")
            return operation, None
        if isinstance(address, Path):
            if not (write or address.exists()):
                raise InputError(f"There is no state file at {address}. Give INPUT to start one.")
            self.claim(address)
            self._protected.append(address)
        is_new = isinstance(address, Path) and not os.path.lexists(address)
        after_closing = self.enter_context(ExitStack())
        streams = self.enter_context(closing(StreamService.open(address, self.model, state.policy)))
        self.model = streams.model
        self.enter_context(streams.transaction(write))
        if is_new and not streams.store.count():
            after_closing.push(partial(_remove_after_error, Path(str(address))))
        self._shows_all = write  # rows that advanced the state cannot be asked for again
        return build(self.context()), streams

    def results(self) -> "ResultWriter | Preview":
        """Where the main table goes. Ask before reading, so that a bad path costs no time."""
        if self._output.output is None and sys.stdout.isatty() and not self._shows_all:
            return self.enter_context(Preview())
        return self.writer(self._output.output or Path("-"))

    def writer(self, path: Path) -> ResultWriter:
        self.claim(path)
        return self.enter_context(
            ResultWriter(
                sys.stdout.buffer if path == Path("-") else path,
                inputs=self._protected,
                escape_formulas=self._output.escape_formulas,
                notices=self.notices,
            )
        )

    def claim(self, path: Path) -> None:
        """Refuse an output that would take the place of an input or of another output."""
        if path == Path("-") and _STDOUT.is_file():
            place = _STDOUT.resolve()
        else:
            place = Path(os.path.realpath(path))  # unlike `resolve`, this allows a loop of links
        if place in self._claimed:
            raise InputError(f"Two outputs would both go to {path}. Give each its own file.")
        refuse_to_overwrite(path, self._protected)
        self._claimed.add(place)

    def _report(self, stage: str, done: int, total: int) -> None:
        if stage == "reading":
            self._progress.update(self._bar, description="Reading", completed=done, total=total)
        elif not self._rows:  # from here on the bar counts the engine's steps
            self._rows = total
            self._progress.update(self._bar, description="Computing", completed=0, total=total)

    def _count(self, jobs: Jobs) -> None:
        self._advance(int(jobs.lengths.sum()) if jobs.progress is None else jobs.progress)

    def _advance(self, steps: int, _: object = None) -> None:
        self._progress.advance(self._bar, steps)


def _remove_after_error(state: Path, kind: object, error: object, traceback: object) -> None:
    """For a state file that the command made. SQLite's log stays while another process uses it."""
    if error is not None and not Path(f"{state}-wal").exists():
        state.unlink(missing_ok=True)


class Preview:
    """Takes a result as a writer does, and shows its first rows on the terminal."""

    def __init__(self) -> None:
        self._head: pa.Table | None = None
        self._rows = 0

    def __enter__(self) -> Self:
        return self

    def write(self, result: pa.Table, positions: Ints | None = None) -> None:
        if not self._rows:
            self._head = result.slice(0, _PREVIEW_ROWS)
        self._rows += len(result)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if error is None and self._head is not None:
            frame = self._head.to_pandas()
            times = frame.select_dtypes(["datetime", "datetimetz"]).columns
            frame[times] = frame[times].astype(str)  # drops 00:00:00 where every row has it
            show_table(self._head.column_names, frame.itertuples(index=False))
            if self._rows > len(frame):
                say(f"... and {self._rows - len(frame):,} more rows. Save them all with -o FILE.")


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Says once that it compiles, and meanwhile counts the functions on a bar of their own."""

    def __init__(self, notices: Notices, progress: Progress) -> None:
        self._notices, self._progress = notices, progress
        self._bar = progress.add_task("Compiling", start=False, total=None, visible=False)
        self._begun = self._ended = 0

    def on_start(self, _: Any) -> None:
        if not self._begun:
            self._notices.inform("Compiling for this processor. A command does this only once.")
            self._progress.start_task(self._bar)
        self._begun += 1
        self._show()

    def on_end(self, _: Any) -> None:
        self._ended += 1
        self._show()

    def _show(self) -> None:
        is_busy = self._ended < self._begun
        self._progress.update(self._bar, description=f"Compiled {self._ended}", visible=is_busy)
