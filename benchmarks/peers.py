"""The best one-hot that each other library offers. Each holds its ids in its own form."""

import importlib.util

import numpy as np

from .cases import Case
from .timing import THREADS, Call


def _result_shape(case: Case) -> list[int]:
    shape = list(case.shape)
    shape.insert(case.axis % (len(shape) + 1), case.depth)
    return shape


def with_numpy(case: Case) -> Call:
    ids, shape = np.expand_dims(case.ids(), case.axis).astype(np.intp), _result_shape(case)

    def call() -> np.ndarray:
        result = np.zeros(shape, np.float32)
        np.put_along_axis(result, ids, 1, case.axis)
        return result

    return call


def _with_torch(case: Case) -> Call:
    import torch

    torch.set_num_threads(THREADS)
    ids, shape = torch.from_numpy(case.ids()).long().unsqueeze(case.axis), _result_shape(case)
    return lambda: torch.zeros(shape).scatter_(case.axis, ids, 1.0)


def _with_jax(case: Case) -> Call:
    import jax

    ids = jax.device_put(case.ids())
    encode = jax.jit(lambda x: jax.nn.one_hot(x, case.depth, axis=case.axis))
    return lambda: encode(ids).block_until_ready()


def _with_onnxruntime(case: Case) -> Call:
    import onnxruntime
    from onnx import TensorProto, helper

    graph = helper.make_graph(
        [helper.make_node("OneHot", ["ids", "depth", "values"], ["result"], axis=case.axis)],
        "one_hot",
        [helper.make_tensor_value_info("ids", TensorProto.INT32, case.shape)],
        [helper.make_tensor_value_info("result", TensorProto.FLOAT, _result_shape(case))],
        [
            helper.make_tensor("depth", TensorProto.INT32, [], [case.depth]),
            helper.make_tensor("values", TensorProto.FLOAT, [2], [0, 1]),
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    feed = {"ids": case.ids()}
    return lambda: session.run(None, feed)[0]


_PEERS = {
    "NumPy": (["numpy"], with_numpy),
    "PyTorch": (["torch"], _with_torch),
    "JAX": (["jax"], _with_jax),
    "ONNX Runtime": (["onnx", "onnxruntime"], _with_onnxruntime),
}
INSTALLED = {
    name: make
    for name, (needs, make) in _PEERS.items()
    if all(map(importlib.util.find_spec, needs))
}
MISSING = [name for name in _PEERS if name not in INSTALLED]
