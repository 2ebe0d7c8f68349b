"""Sessions of the stock onnxruntime wheel, with Tercel as their provider."""

import onnx
import onnxruntime
from onnx import numpy_helper

from bench.provider import through_provider


def session(model, whole=True, index=0, **settings):
    """With `whole`, ONNX Runtime refuses the model unless Tercel takes every node."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 2
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(whole)))
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return through_provider(model, {"precision": "fp32", "threads": "1"} | settings, options, index)


def groups_taken(session):
    """The operators of each group that Tercel runs."""
    return sorted(
        sorted(node.op_type for node in group.get_nodes())
        for group in session.get_provider_graph_assignment_info()
        if group.ep_name == "TercelExecutionProvider"
    )


def stored_tensors(model, loaded):
    """The feed and the expected outputs of a case's first data set."""
    inputs, outputs = (
        [numpy_helper.to_array(onnx.load_tensor(path)) for path in sorted(paths, key=_number)]
        for paths in (model.parent.glob(f"*_0/{kind}_*.pb") for kind in ("input", "output"))
    )
    return dict(zip((port.name for port in loaded.get_inputs()), inputs, strict=True)), outputs


def _number(path):
    return int(path.stem.rpartition("_")[2])
