"""darts's `RNNModel` and `BlockRNNModel`, as of darts 0.48."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tsbatch.errors import InputError, Notices
from tsbatch.model.file import Parts
from tsbatch.model.forecaster_spec import Distribution, ForecasterSpec
from tsbatch.model.graph.builder import Value, join
from tsbatch.model.graph.operations import ROWS
from tsbatch.model.importers.conversion import Unsupported
from tsbatch.model.importers.libraries import parts
from tsbatch.model.importers.libraries.darts_scalers import with_scaler
from tsbatch.model.importers.libraries.weights import Weights
from tsbatch.model.importers.torch_files import load_with_stand_ins
from tsbatch.model.network import Feedback

_LIKELIHOODS: dict[str, Distribution] = {
    "NoneType": "point",
    "QuantileRegression": "quantiles",
    "GaussianLikelihood": "normal",
    "LaplaceLikelihood": "laplace",
    "PoissonLikelihood": "poisson",
    "NegativeBinomialLikelihood": "negative_binomial",
}
_ROLES = "target", "past_covariate", "future_covariate", "static_covariate"
_PATHS = 200
_NORM_DEFAULTS = {"eps": 1e-5, "affine": True}


@dataclass(frozen=True)
class _Saved:
    settings: Mapping[str, Any]
    shapes: Mapping[str, Any]
    weights: Mapping[str, Any]
    names: tuple[str, ...] = ()


def is_darts_file(path: Path) -> bool:
    try:
        return _checkpoint_of(path).suffix == ".ckpt" and bool(_load(path))
    except InputError:
        return False


def read_darts(
    source: object, scaler: object, inputs: str | Iterable[str] | None, notices: Notices
) -> Parts:
    with parts.reading("the darts model"):
        saved = _load(Path(source)) if isinstance(source, str | os.PathLike) else _of_model(source)
        spec = _spec(saved, inputs)
        weights = Weights(saved.weights, "this darts model")
        past, future = parts.inputs_of(spec.window, spec.head or 2, len(spec.inputs))
        build = _block if spec.head else _recurrent
        outputs = build(spec, saved.settings, weights, past, future)
        # With empty settings, darts makes the instance norm and never applies it.
        idle = () if saved.settings["use_reversible_instance_norm"] else ("rin.",)
        weights.check_all_used("criterion", "train_", "val_", *idle)
    graph = past.builder.finish(**outputs)
    return Parts(graph.stages[0], with_scaler(spec, scaler, notices), graph)


def _checkpoint_of(path: Path) -> Path:
    """`save` writes a pickle, and beside it a checkpoint, which has all that is needed."""
    beside = path.with_name(path.name + ".ckpt")
    return beside if beside.is_file() else path


def _load(path: Path) -> _Saved:
    saved = load_with_stand_ins(_checkpoint_of(path))
    if not (isinstance(saved, Mapping) and {"train_sample_shape", "hyper_parameters"} <= {*saved}):
        raise InputError(
            f"{path} is not a darts checkpoint. Give the .pt.ckpt file that model.save() writes "
            "beside the .pt file, which is a pickle and is never read."
        )
    return _Saved(saved["hyper_parameters"], saved["train_sample_shape"], saved["state_dict"])


def _of_model(model: Any) -> _Saved:
    kind = type(model).__name__
    if kind not in ("RNNModel", "BlockRNNModel"):
        raise InputError(f"from_darts takes an RNNModel, a BlockRNNModel or a path, not {kind}.")
    if model.model is None:
        raise InputError(f"The {kind} has not been fitted.")
    if model.add_encoders:
        raise Unsupported(f"a {kind} with add_encoders", "train it on them as covariates instead")
    module = model.model
    if parts.class_of(module, "darts") not in ("_RNNModule", "_BlockRNNModule"):
        own = type(module).__name__
        raise Unsupported(f"the custom module {own}", "only the library's RNN, LSTM and GRU can be")
    given = model.training_series, model.past_covariate_series, model.future_covariate_series
    names = [name for series in given if series is not None for name in series.components]
    if model.uses_static_covariates:
        names += list(model.static_covariates.columns)
    real = () if any(str(name).isdigit() for name in names) else tuple(map(str, names))
    return _Saved(module.hparams, module.train_sample_shape, module.state_dict(), real)


def _spec(saved: _Saved, inputs: str | Iterable[str] | None) -> ForecasterSpec:
    settings, likelihood = saved.settings, saved.settings["likelihood"]
    if settings.get("name") not in ("RNN", "LSTM", "GRU"):
        raise Unsupported("this darts model", "it is not the library's own RNN, LSTM or GRU")
    if settings["output_chunk_shift"]:
        raise Unsupported("a model with output_chunk_shift", "a forecast starts at the next step")
    if (kind := type(likelihood).__name__) not in _LIKELIHOODS:
        known = ", ".join(list(_LIKELIHOODS)[1:])
        raise Unsupported(f"a model with the likelihood {kind}", f"the known ones are {known}")
    by_time = "past_target", "past_covariates", "future_covariates"
    rows, columns = saved.shapes["static_covariates"] or (0, 0)
    counts = *((saved.shapes[name] or (0, 0))[1] for name in by_time), rows * columns
    names, has_names = parts.named(inputs, dict(zip(_ROLES, counts, strict=True)), saved.names)
    probabilities = tuple(map(float, getattr(likelihood, "quantiles", ())))
    distribution = _LIKELIHOODS[kind] if len(probabilities) != 1 else "point"
    spec = ForecasterSpec(
        "darts RNNModel",
        names,
        counts,
        has_names,
        window=settings["input_chunk_length"],
        distribution=distribution,
        probabilities=probabilities if distribution == "quantiles" else (),
    )
    if "num_layers_out_fc" not in settings:
        return replace(spec, paths=0 if distribution == "point" else _PATHS)
    head = settings["output_chunk_length"]
    longest = None if distribution == "point" and not counts[1] else head
    return replace(spec, library="darts BlockRNNModel", head=head, longest=longest)


def _recurrent(
    spec: ForecasterSpec, settings: Mapping[str, Any], weights: Weights, past: Value, future: Value
) -> dict[str, Value]:
    """A step reads the targets, and the covariates of the step that it predicts."""
    layers = [*weights.cells("rnn"), weights.dense("V")]
    (targets, _, covariates, _), (unknown, _, ahead, _) = (
        parts.split(rows, spec.counts) for rows in (past, future)
    )
    context = join([targets[:-1], covariates[1:]])
    rows = join([parts.followed_by(targets[-1:], unknown[1:].filled(0)), ahead])
    first = past.builder.recur(layers, parts.followed_by(context, rows[:1]))[0][-1:]
    feedback = Feedback(spec.distribution, spec.counts[0], (1,), spec.probabilities)
    unit = past.builder.value(1) if spec.paths else None
    decoded = parts.decode(layers, feedback, context, rows, unit)
    return {"next": _parameters(spec, first), "paths" if spec.paths else "steps": decoded}


def _block(
    spec: ForecasterSpec, settings: Mapping[str, Any], weights: Weights, past: Value, future: Value
) -> dict[str, Value]:
    assert spec.head
    targets, *covariates, static = parts.split(past, spec.counts)
    ahead, count = parts.split(future, spec.counts)[2], spec.counts[0]
    if normalises := settings["use_reversible_instance_norm"]:
        norm = {**_NORM_DEFAULTS, **({} if normalises is True else normalises)}
        gain, offset, padding = np.ones(count), np.zeros(count), 0.0
        if norm["affine"]:
            gain, offset = weights.take("rin.affine_weight"), weights.take("rin.affine_bias")
            padding = norm["eps"] ** 2
        mean = targets.reduce("mean", ROWS)
        variance = (targets - mean).apply("pow", 2).reduce("mean", ROWS)
        deviation = (variance + norm["eps"]).apply("sqrt")
        targets = (targets - mean) / deviation * gain + offset
    stretch = weights.dense("up_sampler") if spec.head > spec.window else None
    layers = weights.cells("rnn"), stretch, weights.sequential("fc", settings["activation"])
    outputs = parts.all_at_once(*layers, join([targets, *covariates, static[-1:]]), ahead)

    def parameters(raw: Value) -> Value:
        if normalises:  # darts undoes it on every parameter, even on a scale
            each = parts.split(raw, [raw.shape[1] // count] * count)
            raw = join(
                [
                    (own - offset[at]) / (gain[at] + padding) * deviation[:, at : at + 1]
                    + mean[:, at : at + 1]
                    for at, own in enumerate(each)
                ]
            )
        return _parameters(spec, raw)

    return {name: parameters(raw) for name, raw in outputs.items()}


def _parameters(spec: ForecasterSpec, raw: Value) -> Value:
    if spec.distribution in ("point", "quantiles"):
        return raw
    if spec.distribution == "poisson":
        return raw.apply("softplus")
    columns, natural = parts.columns_of(raw), []
    for first, second in zip(columns[::2], columns[1::2], strict=True):
        if spec.distribution == "negative_binomial":
            natural += [second.apply("softplus").apply("pow", -1), first.apply("softplus")]
        else:
            natural += [first, second.apply("softplus")]
    return join(natural)
