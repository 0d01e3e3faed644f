"""Rules about the code itself, which `lint-imports` cannot express."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import typer

from tsbatch.cli.app import app
from tsbatch.server.v1 import schemas
from tsbatch.tables.options import Scope, TableArguments, options_for

PACKAGE = Path(__file__).parents[1] / "tsbatch"


def sources(*but):
    paths = (
        path for path in PACKAGE.rglob("*.py") if not {*but} & {*path.relative_to(PACKAGE).parts}
    )
    return {str(path.relative_to(PACKAGE)): path.read_text() for path in paths}


def test_no_modules_import_each_other_even_lazily():
    graph = grimp.build_graph("tsbatch", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_only_predictors_and_models_read_a_models_spec():
    assert [name for name, text in sources("predictors", "model").items() if "._spec" in text] == []


def test_the_server_uses_no_private_member_of_another_object():
    found = [
        f"{name}:{node.lineno}"
        for name, text in sources().items()
        for node in ast.walk(ast.parse(text))
        if name.startswith("server")
        and isinstance(node, ast.Attribute)
        and re.match("_[a-z]", node.attr)
        and ast.unparse(node.value) != "self"
    ]
    assert found == []


def test_every_front_end_has_the_table_options_of_its_scope():
    assert list(TableArguments.__annotations__) == list(options_for(Scope.FRAME))
    assert {*options_for(Scope.JSON)} <= {*schemas.ScoreRequest.__struct_fields__}
    assert {*options_for(Scope.CSV_BODY)} <= {*schemas.ScoreQuery.__struct_fields__}
    assert "sheet" not in schemas.ScoreQuery.__struct_fields__
    for command in "forecast", "score", "backtest", "run", "train", "compare":
        flags = {flag.name for flag in typer.main.get_command(app).commands[command].params}
        assert {*options_for(Scope.FILE)} <= flags
