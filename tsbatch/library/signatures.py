"""What editors, notebooks and type checkers are told about the functions on tables."""

import inspect
from collections.abc import Callable, Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypeVar,
    cast,
    overload,
)

import pandas as pd
from numpy.typing import NDArray

from tsbatch.tables.options import Scope, TableArguments, options_for

if TYPE_CHECKING:
    import dask.dataframe as dd
    import polars as pl
    import pyarrow as pa

Rest = ParamSpec("Rest")
Function = TypeVar("Function", bound=Callable[..., Any])

Table: TypeAlias = Any
"""Any of the kinds below, or another table with Arrow's C interface."""
GivesPandas: TypeAlias = "pd.DataFrame | pd.Series[Any] | NDArray[Any] | Sequence[float | None]"
GivesPolars: TypeAlias = "pl.DataFrame | pl.LazyFrame | pl.Series"


class TableFunction(Protocol[Rest]):
    """Gives the kind of table that it is given."""

    @overload
    def __call__(
        self, df: GivesPandas, *args: Rest.args, **kwargs: Rest.kwargs
    ) -> pd.DataFrame: ...
    @overload
    def __call__(
        self, df: GivesPolars, *args: Rest.args, **kwargs: Rest.kwargs
    ) -> "pl.DataFrame": ...
    @overload
    def __call__(
        self, df: "dd.DataFrame | dd.Series", *args: Rest.args, **kwargs: Rest.kwargs
    ) -> "dd.DataFrame": ...
    @overload
    def __call__(self, df: object, *args: Rest.args, **kwargs: Rest.kwargs) -> "pa.Table": ...  # type: ignore[overload-cannot-match]


class TableMethod(Protocol[Rest]):
    def __get__(self, instance: object, owner: type | None = None) -> TableFunction[Rest]: ...


def with_table_options(function: Function) -> Function:
    """Spell out `**options` in the signature, which `help` and a notebook's completion read.

    Type checkers and editors get the same names from `Unpack[TableArguments]`.
    """
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()
    options = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=option.default,
            annotation=TableArguments.__annotations__[name],
        )
        for name, option in options_for(Scope.FRAME).items()
        if name not in signature.parameters
    ]
    function.__signature__ = signature.replace(parameters=own + options)  # type: ignore[attr-defined]
    return function


def table_function(function: Callable[Concatenate[Table, Rest], Table]) -> TableFunction[Rest]:
    return cast("TableFunction[Rest]", with_table_options(function))


def table_method(method: Callable[Concatenate[Any, Table, Rest], Table]) -> TableMethod[Rest]:
    return cast("TableMethod[Rest]", with_table_options(method))
