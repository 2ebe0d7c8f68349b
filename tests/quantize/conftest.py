"""Small models, and ONNX Runtime as the judge of what the quantizer writes."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper


@pytest.fixture
def save_model(tmp_path):
    """Saves `text`, a graph in ONNX's syntax, with these float32 arrays as its initializers."""

    def save(text, opset=13, **constants):
        graph = onnx.parser.parse_graph(text)
        for name, array in constants.items():
            graph.initializer.append(numpy_helper.from_array(np.asarray(array, np.float32), name))
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8
        )
        onnx.save(model, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save


@pytest.fixture
def quantize(tercel, tmp_path):
    """Runs the command on arrays or on a folder, and gives the checked file and the report."""

    def run(model, samples, *flags):
        folder, output = samples, tmp_path / "int8.onnx"
        if isinstance(samples, list):
            (folder := tmp_path / "samples").mkdir(exist_ok=True)
            for index, array in enumerate(samples):
                np.save(folder / f"{index:03}.npy", array)
        report = tercel.json(
            "quantize",
            model,
            "--calibration",
            folder,
            "--output",
            output,
            "--device",
            "cpu",
            *flags,
        )
        onnx.checker.check_model(output, full_check=True)
        return output, report

    return run


@pytest.fixture(scope="session")
def peer():
    """Runs a file in ONNX Runtime."""

    def run(path, feed):
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(path, options).run(None, feed)

    return run
