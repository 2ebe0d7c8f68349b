"""The quantized forms of a model. By default, static ones are calibrated on the timed input."""

import subprocess
import sys
from pathlib import Path

from bench.peers.process import Failed, environment, last_line

FLOAT = "float"
FORMS = {
    FLOAT: "float",
    "ours": "int8 by Tercel",
    "static": "int8 by ONNX Runtime",
    "dynamic-uint8": "dynamic, uint8 weights",
    "dynamic-int8": "dynamic, int8 weights",
}

# In a process of its own, whose threads and log lines then trouble nothing.
PEER_QUANTIZER = """
import sys, types, numpy as np
from onnxruntime import quantization as q
form, model, inputs, output = sys.argv[1:]
if form == "static":
    feeds = [dict(np.load(inputs))]
    q.quant_pre_process(model, output, skip_symbolic_shape=True)
    reader = types.SimpleNamespace(get_next=lambda: feeds.pop() if feeds else None)
    q.quantize_static(output, output, reader, per_channel=True, activation_type=q.QuantType.QUInt8)
else:
    weights = q.QuantType.QUInt8 if form == "dynamic-uint8" else q.QuantType.QInt8
    q.quantize_dynamic(model, output, weight_type=weights)
"""


def make(form: str, model: Path, inputs: Path, build: Path, pictures: Path | None) -> Path:
    """`inputs` is alone in its folder. Without `pictures`, Tercel quantizes every layer, as ONNX
    Runtime does."""
    if form == FLOAT:
        return model
    output = inputs.parents[1] / f"{form}.onnx"
    command: list[str | Path] = [sys.executable, "-c", PEER_QUANTIZER, form, model, inputs, output]
    if form == "ours":
        command = [build / "tercel", "quantize", model, "--output", output, "--calibration"]
        command += [pictures] if pictures else [inputs.parent, "--max-change", "100"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment(build))
    if done.returncode:
        raise Failed(f"cannot quantize it: {last_line(done.stderr)}")
    return output
