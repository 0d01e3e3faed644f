"""The OpenAPI schema, made from the same types that check requests and write replies."""

import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from msgspec.json import schema_components

from tsbatch.server.http.auth import OPEN_PATHS
from tsbatch.server.http.errors import Reason
from tsbatch.server.routes import Route
from tsbatch.server.v1.schemas import Error

_ABOUT = """Forecast and score many time series with LSTM and GRU models.

A body is JSON, which holds its own options, or CSV, whose options go in the URL. The reply has the
form of the request unless `Accept` asks for the other."""
_CSV_EXAMPLE = "unique_id,ds,y\n" + "".join(f"a,2026-01-{n:02},{n % 7}\n" for n in range(1, 22))
_TAGS = {
    ("/v1/streams", "/v1/scores", "/v1/incidents"): "Streams",
    ("/v1",): "Series",
    ("/v2",): "Open Inference Protocol",
    ("",): "Health",
}


def describe_api(routes: Sequence[Route]) -> dict[str, Any]:
    kinds = [Error, *(kind for r in routes for kind in (r.reply, r.body, r.query) if kind)]
    schemas, components = schema_components(kinds, ref_template="#/components/schemas/{name}")
    schema_of = dict(zip(kinds, schemas, strict=True))
    queries = {kind: components.pop(kind.__name__) for kind in {r.query for r in routes} if kind}
    errors: dict[str, Any] = {}
    for reason in Reason:
        if reason is not Reason.disconnected:
            content = {"application/json": {"schema": schema_of[Error]}}
            errors.setdefault(
                str(reason.status), {"description": reason.meaning, "content": content}
            )

    paths: dict[str, Any] = {}
    for route in routes:
        path = route.path.replace(":text", "")
        operation = _operation(route, schema_of, errors)
        operation["parameters"] = _parameters(path, queries.get(route.query), route)  # type: ignore[arg-type]
        paths.setdefault(path, {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "tsbatch", "version": version("tsbatch"), "description": _ABOUT},
        "servers": [{"url": "."}],
        "paths": paths,
        "components": {
            "schemas": components,
            "responses": errors,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, schema_of: dict[Any, Any], errors: dict[str, Any]) -> dict[str, Any]:
    text = {"schema": {"type": "string"}}
    reply = {"application/json": {"schema": schema_of[route.reply]}} if route.reply else {}
    statuses = errors if route.body else ["401", "404", "422", "503", "504"]
    operation: dict[str, Any] = {
        "summary": route.summary,
        "tags": [next(tag for start, tag in _TAGS.items() if route.path.startswith(start))],
        "responses": {
            "200": {"description": "Done.", "content": reply or {"text/plain": text}},
            **{status: {"$ref": f"#/components/responses/{status}"} for status in sorted(statuses)},
        },
    }
    if route.path not in OPEN_PATHS:
        operation["security"] = [{}, {"key": []}]
    if route.body:
        content = {"application/json": {"schema": schema_of[route.body], "example": route.example}}
        operation["requestBody"] = {
            "required": "/repository/" not in route.path,
            "content": content,
        }
        if route.query:
            content["text/csv"], reply["text/csv"] = {**text, "example": _CSV_EXAMPLE}, text
        elif route.path.endswith("/infer"):
            reply["application/octet-stream"] = {}
    return operation


def _parameters(path: str, query: dict[str, Any] | None, route: Route) -> list[dict[str, Any]]:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"{(\w+)}", path)
    ]
    for name, given in (query or {}).get("properties", {}).items():
        # Without its default, which the page at /docs would put in the URL of a JSON request.
        schema = {key: value for key, value in given.items() if key != "default"}
        meaning = ("For a CSV body. " if route.body else "") + schema.pop("description", "")
        schema = next((one for one in schema.get("anyOf", ()) if one != {"type": "null"}), schema)
        parameters.append({"name": name, "in": "query", "description": meaning, "schema": schema})
    return parameters
