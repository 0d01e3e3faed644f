"""neuralforecast's `LSTM`, `GRU` and `DeepAR`, as of neuralforecast 3.3."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tsbatch.errors import Notices
from tsbatch.model.file import Parts
from tsbatch.model.forecaster_spec import Distribution, ForecasterSpec
from tsbatch.model.graph.builder import Value, join
from tsbatch.model.graph.operations import ROWS
from tsbatch.model.importers.conversion import Unsupported
from tsbatch.model.importers.libraries import parts
from tsbatch.model.importers.libraries.neuralforecast_files import Saved, find
from tsbatch.model.importers.libraries.weights import Weights

_POINT_LOSSES = "MAE MSE RMSE MAPE SMAPE MASE relMSE HuberLoss TukeyLoss QuantileLoss HuberQLoss"
_LOSSES: dict[str, Distribution] = {
    **dict.fromkeys(_POINT_LOSSES.split(), "point"),
    "MQLoss": "quantiles",
    "HuberMQLoss": "quantiles",
    "Normal": "normal",
    "StudentT": "student_t",
    "Poisson": "poisson",
    "NegativeBinomial": "negative_binomial",
}
_EPSILON = 1e-6
_MAD_OF_A_NORMAL = 0.6744897501960817
_LARGEST = 3e38


def read_neuralforecast(source: object, name: str | None, notices: Notices) -> Parts:
    with parts.reading("the neuralforecast model"):
        saved = find(source, name, notices)
        weights = Weights(saved.weights, f"this {saved.kind}")
        spec = _spec(saved)
        assert spec.head
        past, future = parts.inputs_of(spec.window, spec.head, len(spec.inputs))
        model = _Model(saved, spec, weights, past, future)
        outputs = model.recurrent() if saved.is_recurrent else model.direct()
        weights.check_all_used("loss.", "valid_loss.", "__hparams__")
    _warn_of_differences(saved, spec, notices)
    graph = past.builder.finish(**outputs)
    return Parts(graph.stages[0], spec, graph)


def _warn_of_differences(saved: Saved, spec: ForecasterSpec, notices: Notices) -> None:
    if spec.distribution == "point" and saved.around.get("prediction_intervals"):
        notices.warn(
            "The conformal prediction_intervals are left out. Intervals will come from the "
            "model's recent errors on each series, and so differ from the library's."
        )
    quantile, *others = _probabilities(saved) or [saved.quantile or 0.5]
    if quantile != 0.5 and not others:
        notices.warn(
            f"The model predicts only the {quantile:g} quantile. That will be its forecast, in "
            "place of a median, so intervals, other quantiles and scores will be centered on it."
        )


def _spec(saved: Saved) -> ForecasterSpec:
    settings, around = saved.settings, saved.around
    if saved.kind not in ("LSTM", "GRU", "DeepAR"):
        raise Unsupported(f"neuralforecast's {saved.kind}", "its LSTM, GRU and DeepAR can be")
    if saved.loss not in _LOSSES:
        raise Unsupported(f"a model with {saved.loss}", f"the known ones are {', '.join(_LOSSES)}")
    if _LOSSES[saved.loss] == "quantiles" and saved.is_recurrent:
        raise Unsupported(f"{saved.loss} with recurrent", "the library averages those quantiles")
    if settings.get("cat_exog_list"):
        raise Unsupported("a model with cat_exog_list", "train it on numbers or dummy columns")
    if around.get("local_static_scaler_type"):
        raise Unsupported("local_static_scaler_type", "it makes a series depend on the others")
    if (local := around.get("local_scaler_type") or "") not in ("", "standard", "minmax"):
        raise Unsupported(f"the local_scaler_type {local!r}", "standard and minmax can be")
    lists = [tuple(settings[f"{kind}_exog_list"] or ()) for kind in ("hist", "futr", "stat")]
    target = around.get("target_col", "y") if any(lists) else ""
    head, counts = settings["h"], (1, *map(len, lists))
    probabilities = sorted(np.round(_probabilities(saved), 6).tolist())
    distribution = _LOSSES[saved.loss] if len(probabilities) != 1 else "point"
    return ForecasterSpec(
        f"neuralforecast {saved.kind}",
        (target, *lists[0], *lists[1], *lists[2]),
        counts,
        window=saved.window,
        takes_short=True,
        head=head,
        longest=head,
        distribution=distribution,
        probabilities=tuple(probabilities) if distribution == "quantiles" else (),
        history_scaling=local,
        scaled=sum(counts[:3]) if local else 0,
        least_spread=float(np.finfo(np.float32).eps) if local else 0.0,
        unread_mask="" if settings["scaler_type"] in (None, "identity") else "available_mask",
    )


def _probabilities(saved: Saved) -> list[float]:
    is_quantiles = _LOSSES[saved.loss] == "quantiles"
    return list(saved.weights["loss.quantiles"].tolist()) if is_quantiles else []


@dataclass(frozen=True)
class _Scaler:
    """Each window is scaled by its own values. The zeros that pad a short one do not count."""

    kind: str
    shift: Value
    scale: Value

    @staticmethod
    def of(kind: str | None, x: Value) -> "_Scaler":
        builder, width = x.builder, x.shape[1]
        if kind in (None, "identity"):
            return _Scaler("", builder.value(np.zeros(width)), builder.value(np.ones(width)))
        count = x.apply("is_known").reduce("sum", ROWS)
        least = x.filled(_LARGEST).reduce("min", ROWS)
        # Counted from the least value, so that rounding gives a constant window no spread.
        shift = (x - least).filled(0).reduce("sum", ROWS) / count + least
        scale = ((x - shift).apply("pow", 2).filled(0).reduce("sum", ROWS) / count).apply("sqrt")
        if kind in ("minmax", "minmax1"):
            shift, scale = least, x.filled(-_LARGEST).reduce("max", ROWS) - least
        elif kind in ("robust", "invariant"):
            shift = x.reduce("median", ROWS)
            mad = (x - shift).apply("abs").reduce("median", ROWS)
            scale = mad.apply("where", mad, scale * _MAD_OF_A_NORMAL)
        elif kind not in ("standard", "revin"):
            raise Unsupported(f"the scaler_type {kind!r}", "it is not one of the library's own")
        return _Scaler(kind, shift, scale.apply("where", scale, 1) + _EPSILON)

    def apply(self, x: Value) -> Value:
        z = (x - self.shift) / self.scale
        if self.kind == "invariant":
            return z.apply("asinh")
        return z * 2 - 1 if self.kind == "minmax1" else z

    def undo(self, z: Value) -> Value:
        if self.kind == "invariant":
            z = z.apply("sinh")
        return ((z + 1) / 2 if self.kind == "minmax1" else z) * self.scale + self.shift


class _Model:
    def __init__(
        self, saved: Saved, spec: ForecasterSpec, weights: Weights, past: Value, future: Value
    ) -> None:
        self._saved, self._spec, self._weights = saved, spec, weights
        temporal = sum(spec.counts[:3])
        scaler = _Scaler.of(saved.settings["scaler_type"], past[:, :temporal])
        self._target, self._historic, self._known = parts.split(
            scaler.apply(past[:, :temporal].filled(0)), spec.counts[:3]
        )
        if saved.settings["exclude_insample_y"]:
            self._target = self._target * 0
        self._ahead = parts.split(scaler.apply(future[:, :temporal]), spec.counts[:3])[2]
        self._static = past[-1:, temporal:]
        self._scaler = replace(scaler, shift=scaler.shift[:, :1], scale=scaler.scale[:, :1])
        if scaler.kind == "revin":  # its learned part acts on the outputs alone
            bias, gain = (weights.take(f"scaler.revin_{n}").flat[0] for n in ("bias", "weight"))
            scale = self._scaler.scale * (max(gain, 0) + _EPSILON)
            self._scaler = replace(scaler, shift=self._scaler.shift + bias, scale=scale)

    def direct(self) -> dict[str, Value]:
        weights, steps = self._weights, self._ahead.shape[0]
        rows = join([self._target, self._historic, self._static, self._known])
        stretch = weights.dense("upsample_sequence") if steps > self._spec.window else None
        head = weights.sequential("mlp_decoder.layers", self._activation)
        outputs = parts.all_at_once(weights.cells("hist_encoder"), stretch, head, rows, self._ahead)
        return {name: self._parameters(raw)[0] for name, raw in outputs.items()}

    def recurrent(self) -> dict[str, Value]:
        """A step reads the covariates of the step that it predicts, and the mean is fed back."""
        kind, weights, builder = self._saved.kind, self._weights, self._target.builder
        layers = weights.cells("hist_encoder")
        if kind == "DeepAR":
            layers += weights.sequential("decoder.layers", self._activation)
        elif kind == "GRU":
            layers.append(weights.dense("proj"))

        def row(target: Value, historic: Value, known: Value) -> Value:
            rest = [known, self._static] if kind == "DeepAR" else [self._static, known]
            return join([target, historic, *rest])

        zeros = builder.value(np.zeros((1, self._historic.shape[1])))
        known = parts.followed_by(self._known[1:], self._ahead[:1])
        rows = row(self._target, parts.followed_by(self._historic[1:], zeros), known)
        steps, state = list[Value](), None
        for step in range(1, self._ahead.shape[0] + 1):
            outputs, state = builder.recur(layers, rows, state)
            parameters, mean = self._parameters(outputs[-1:])
            steps.append(parameters)
            fed = outputs[-1:] if mean is None else self._scaler.apply(mean)
            rows = row(fed, zeros, self._ahead[step : step + 1])
        return {"next": steps[0], "steps": join(steps, ROWS)}

    @property
    def _activation(self) -> Any:
        return self._saved.settings.get("decoder_activation") or "ReLU"

    def _parameters(self, raw: Value) -> tuple[Value, Value | None]:
        """In the series' units, and a distribution's mean. The small numbers are the library's."""
        shift, scale, columns = self._scaler.shift, self._scaler.scale, parts.columns_of(raw)
        positive = [column.apply("softplus") for column in columns]
        match self._spec.distribution:
            case "normal":
                mean = columns[0] * scale + shift
                return join([mean, (positive[1] + 0.2) * scale]), mean
            case "student_t":
                mean = columns[1] * scale + shift
                return join([positive[0] + 3, mean, (positive[2] + 0.1) * scale]), mean
            case "poisson":
                rate = (raw * scale + shift).apply("softplus") + 1e-10
                return rate, rate
            case "negative_binomial":
                mean = (positive[0] + 1e-8) * scale + shift
                return join([(scale + 1) / (positive[1] + 1e-8), mean]), mean
        order = np.argsort(_probabilities(self._saved) or [0])
        return self._scaler.undo(join([columns[at] for at in order])), None
