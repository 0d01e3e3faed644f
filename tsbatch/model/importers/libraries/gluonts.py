"""GluonTS's DeepAR for PyTorch, as of GluonTS 0.17."""

import json
import os
from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from tsbatch.errors import InputError
from tsbatch.model.file import Parts
from tsbatch.model.forecaster_spec import Distribution, ForecasterSpec
from tsbatch.model.graph.builder import Value, join
from tsbatch.model.graph.operations import ROWS
from tsbatch.model.importers.conversion import Unsupported
from tsbatch.model.importers.layers import dense, floats
from tsbatch.model.importers.libraries import parts
from tsbatch.model.importers.libraries.gluonts_lags import default_lags, name_of, period_of
from tsbatch.model.importers.libraries.weights import Weights
from tsbatch.model.importers.torch_files import load_weights
from tsbatch.model.network import DrawnFrom, Feedback

_OUTPUTS: dict[str, tuple[Distribution, DrawnFrom]] = {
    "StudentTOutput": ("student_t", "student_t"),
    "NormalOutput": ("normal", "normal"),
    "LaplaceOutput": ("laplace", "laplace"),
    "PoissonOutput": ("poisson", "poisson"),
    "NegativeBinomialOutput": ("negative_binomial", "negative_binomial_by_logits"),
}
_TRANSFORMS = (
    "RemoveFields SetField AsNumpyArray AddObservedValuesIndicator AddTimeFeatures AddAgeFeature "
    "VstackFeatures InstanceSplitter"
)
_VALUES_OF_A_FEATURE = {
    "second_of_minute": 60,
    "minute_of_hour": 60,
    "hour_of_day": 24,
    "day_of_week": 7,
    "day_of_month": 31,
    "day_of_year": 366,
    "week_of_year": 53,
    "month_of_year": 12,
}
_LEAST_SCALE = 1e-10


def read_gluonts(source: object, inputs: str | Iterable[str] | None) -> Parts:
    with parts.reading("the GluonTS predictor"):
        description, tensors = _load(source)
        network = description["kwargs"].get("prediction_net", description)
        if _class(network) != "DeepARLightningModule":
            raise Unsupported(f"GluonTS's {_class(network)}", "only its DeepAR for PyTorch can be")
        settings = network["kwargs"]["model_kwargs"]
        for name in ("output_transform", "lead_time"):
            if description["kwargs"].get(name):
                raise Unsupported(f"a predictor with {name}", "DeepAR's own predictor has none")
        steps = description["kwargs"]["input_transform"]["kwargs"]["transformations"]
        features, absent = _read_transforms(steps)
        lags = settings["lags_seq"] or default_lags(settings["freq"])
        spec = _spec(settings, features, absent, lags, inputs)
        weights = Weights(tensors, "this DeepAR")
        width = len(spec.inputs) + len(spec.time_features)
        past, future = parts.inputs_of(spec.window, settings["prediction_length"], width)
        outputs = _outputs(spec, settings, features, lags, weights, past, future)
        weights.check_all_used()
    graph = past.builder.finish(**outputs)
    return Parts(graph.stages[0], spec, graph)


def _load(source: Any) -> tuple[Any, Any]:
    """The description is JSON, whose class names are only read."""
    if not isinstance(source, str | os.PathLike):
        if type(source).__name__ != "PyTorchPredictor":
            raise InputError(
                "from_gluonts takes the predictor that estimator.train returns, or a folder, not "
                f"{type(source).__name__}."
            )
        encode = import_module("gluonts.core.serde").encode
        description = encode(source)  # as it was made, and its transforms may have been set since
        description["kwargs"]["input_transform"] = encode(source.input_transform)
        description["kwargs"]["output_transform"] = source.output_transform
        return description, source.prediction_net.state_dict()
    if not (file := Path(source) / "predictor.json").is_file():
        raise InputError(f"There is no {file}. Give the folder that predictor.serialize writes.")
    return json.loads(file.read_bytes()), load_weights(file.with_name("prediction-net-state.pt"))


def _class(described: Mapping[str, Any]) -> str:
    """A user's own class or function keeps its module, so it cannot pass for the library's."""
    path = str(described["class"])
    return path.rpartition(".")[2] if path.startswith("gluonts.") else path


def _read_transforms(steps: list[Any]) -> tuple[list[str], set[str]]:
    """The time features, and the static fields that the estimator fills with 0."""
    if unknown := [name for name in map(_class, steps) if name not in _TRANSFORMS.split()]:
        raise Unsupported(f"a predictor with {unknown[0]}", "DeepAR's own transformation lacks it")
    by_class = {_class(step): step["kwargs"] for step in steps}
    imputation = by_class["AddObservedValuesIndicator"]["imputation_method"]
    if _class(imputation) != "DummyValueImputation" or imputation["kwargs"]["dummy_value"]:
        raise Unsupported(f"a model with this {_class(imputation)}", "gaps must be filled with 0")
    if not by_class["AddAgeFeature"]["log_scale"]:
        raise Unsupported("a predictor with this AddAgeFeature", "DeepAR's own has log_scale")
    fields = [step["kwargs"] for step in steps if _class(step) == "SetField"]
    if any(np.any(field["value"]) for field in fields):
        raise Unsupported("a predictor with this SetField", "DeepAR's own sets a field to 0")
    features = list(map(_class, by_class["AddTimeFeatures"]["time_features"]))
    for name in features:
        if name.removesuffix("_index") not in _VALUES_OF_A_FEATURE:
            raise Unsupported(f"the time feature {name}", "train it on that as a dynamic feature")
    return features, {field["output_field"] for field in fields}


def _spec(
    settings: Mapping[str, Any],
    features: list[str],
    absent: set[str],
    lags: list[int],
    inputs: str | Iterable[str] | None,
) -> ForecasterSpec:
    if (output := _class(settings["distr_output"])) not in _OUTPUTS:
        raise Unsupported(f"a model with {output}", f"the known ones are {', '.join(_OUTPUTS)}")
    dynamic = settings["num_feat_dynamic_real"] - len(features) - 1
    categories, reals = (
        0 if field in absent else settings[f"num_{field}"]
        for field in ("feat_static_cat", "feat_static_real")
    )
    roles = {"target": 1, "dynamic_real": dynamic, "static_cat": categories, "static_real": reals}
    names, has_names = parts.named(inputs, roles)
    times = [name.removesuffix("_index") for name in features]
    context, (period, period_end) = settings["context_length"], period_of(settings["freq"])
    window = context + max(lags) - 1
    codes = *[0] * (1 + dynamic), *settings["cardinality"][:categories], *[0] * reals
    return ForecasterSpec(
        "GluonTS DeepAR",
        names,
        (1, 0, dynamic, categories + reals),
        has_names,
        (*times, "age"),
        period=period,
        period_end=period_end,
        freq=name_of(settings["freq"]),
        window=window,
        takes_short=True,
        takes_gaps=True,
        blinding_gap=context
        if settings["scaling"] and settings["default_scale"] is None
        else window,
        longest=settings["prediction_length"],
        distribution=_OUTPUTS[output][0],
        paths=settings["num_parallel_samples"],
        codes=codes if categories else (),
    )


def _outputs(
    spec: ForecasterSpec,
    settings: Mapping[str, Any],
    features: list[str],
    lags: list[int],
    weights: Weights,
    past: Value,
    future: Value,
) -> dict[str, Value]:
    """A row is for the step that it predicts: the lags, the static features, and the time's."""
    context = settings["context_length"]
    scale = _scale(past[-context:, :1], settings)
    # The future's targets are unknown, so their lags are 0 here and the decoder adds its draws.
    targets = (parts.followed_by(past[:, :1], future[:, :1]) / scale).filled(0)
    first = spec.window - context + 1
    lagged = join([targets[first - lag : -lag] for lag in lags])
    steps = parts.followed_by(past[first:], future)
    static = join([*_static(spec, settings, weights, past[-1:]), scale.apply("log")])
    rows = join([lagged, static, _dynamic(spec, features, steps)])

    feedback = Feedback(
        _OUTPUTS[_class(settings["distr_output"])][1],
        lags=tuple(lag if lag < settings["prediction_length"] else 0 for lag in lags),
    )
    heads = [weights.dense(f"model.param_proj.proj.{at}") for at in range(feedback.parameters)]
    head = dense(np.vstack([own.weight for own in heads]), np.hstack([own.bias for own in heads]))
    layers = [*weights.cells("model.rnn"), head]
    paths = parts.decode(layers, feedback, rows[: context - 1], rows[context - 1 :], scale) * scale
    if settings["nonnegative_pred_samples"]:
        paths = paths.apply("relu")
    raw = past.builder.recur(layers, rows[:context])[0][-1:]
    return {"next": _parameters(spec.distribution, raw, scale), "paths": paths}


def _scale(context: Value, settings: Mapping[str, Any]) -> Value:
    """Without a value or a default, the library would take the other series' scale. This is NaN."""
    if not settings["scaling"]:
        return context.builder.value(1)
    count = context.apply("is_known").reduce("sum", ROWS)
    scale = context.apply("abs").filled(0).reduce("sum", ROWS) / count
    if settings["default_scale"] is not None:
        scale = scale.filled(settings["default_scale"])
    return scale.apply("max", _LEAST_SCALE)


def _static(
    spec: ForecasterSpec, settings: Mapping[str, Any], weights: Weights, last: Value
) -> list[Value]:
    _, _, _, static = parts.split(last, spec.counts)
    count, zero = int(np.count_nonzero(spec.codes)), last.builder.value(0)
    codes, reals = parts.columns_of(static[:, :count]) or [zero], static[:, count:]
    tables = (weights.take(f"model.embedder._embedders.{at}.weight") for at in range(len(codes)))
    embedded = [c.apply("embed", table=floats(t)) for c, t in zip(codes, tables, strict=True)]
    return [*embedded, reals if reals.shape[1] else zero]


def _dynamic(spec: ForecasterSpec, features: list[str], steps: Value) -> Value:
    """Before a series' start, every feature is 0."""
    *times, age = parts.columns_of(steps[:, len(spec.inputs) :])
    for at, name in enumerate(features):
        if not name.endswith("_index"):
            times[at] = times[at] / (_VALUES_OF_A_FEATURE[name] - 1) - 0.5
    log_age = (age + 2).apply("log") / np.log(10)
    return join([*times, log_age, parts.split(steps, spec.counts)[2]]).filled(0)


def _parameters(distribution: Distribution, raw: Value, scale: Value) -> Value:
    columns = parts.columns_of(raw)
    positive = [column.apply("softplus") for column in columns]
    if distribution == "student_t":
        return join([positive[0] + 2, columns[1] * scale, positive[2] * scale])
    if distribution == "poisson":
        return positive[0] * scale
    if distribution == "negative_binomial":
        return join([positive[0], positive[0] * columns[1].apply("exp") * scale])
    return join([columns[0] * scale, positive[1] * scale])
