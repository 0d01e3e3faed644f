"""Recurrent operators with `layout=1`, which ONNX Runtime cannot run."""

import onnx

_SWAP, _OUTPUTS = [1, 0, 2], [2, 0, 1, 3]
_SEQUENCE_AND_STATES = 0, 5, 6


def with_steps_first(model: onnx.ModelProto) -> onnx.ModelProto:
    """A model that gives the same, with such operators in the usual layout between transposes."""
    if not any(map(_is_batch_first, model.graph.node)):
        return model
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    nodes: list[onnx.NodeProto] = []
    for index, node in enumerate(copy.graph.node):
        nodes += (
            _between_transposes(node, f" {index}, steps first") if _is_batch_first(node) else [node]
        )
    copy.graph.ClearField("node")
    copy.graph.node.extend(nodes)
    return copy


def _is_batch_first(node: onnx.NodeProto) -> bool:
    return any(item.name == "layout" and item.i for item in node.attribute)


def _between_transposes(node: onnx.NodeProto, suffix: str) -> list[onnx.NodeProto]:
    def transpose(source: str, target: str, order: list[int]) -> onnx.NodeProto:
        return onnx.helper.make_node("Transpose", [source], [target], perm=order)

    before, after = [], []
    for at, name in enumerate(node.input):
        if name and at in _SEQUENCE_AND_STATES:
            node.input[at] = f"{name} {at}{suffix}"
            before.append(transpose(name, node.input[at], _SWAP))
    for at, name in enumerate(node.output):
        if name:
            node.output[at] = name + suffix
            after.append(transpose(name + suffix, name, _SWAP if at else _OUTPUTS))
    for item in node.attribute:
        if item.name == "layout":
            item.i = 0
    return [*before, node, *after]
