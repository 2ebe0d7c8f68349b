"""Models of a few layers on one small input, and what ONNX Runtime gives for them."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper, parser

RANDOM = np.random.default_rng(0)
INPUTS = {"x": RANDOM.uniform(-1, 1, (1, 16, 6, 6)).astype(np.float32)}
WEIGHTS = {"w": (16, 16, 3, 3), "b": (16,), "m": (6, 24), "n": (16, 24), "p": (16, 16, 1, 1)}
LAYERS = "c = Conv<pads = [1,1,1,1]>(x, w, b) r = Relu(c) y = MatMul(r, m)"


def save(folder, body):
    model = parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 20]> g (float[1,16,6,6] x) => (float y) {{ {body} }}'
    )
    for name in sorted(WEIGHTS.keys() & {name for node in model.graph.node for name in node.input}):
        shape = WEIGHTS[name]
        values = RANDOM.uniform(-0.2, 0.2, shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def assert_right(gpu, model, *arguments):
    expected = onnxruntime.InferenceSession(model).run(None, INPUTS)[0]
    # Outputs reach about 2, where float16 has steps of 2**-9.
    atol = 2**-8 if "fp16" in arguments else 1e-5
    np.testing.assert_allclose(gpu.run(model, INPUTS, *arguments)["y"], expected, atol=atol)
