"""Programs that use ONNX Runtime's clients as their manuals do, and know nothing of Tercel.

python -m tests.exporters.client_programs NAME RESULTS.json [ARGUMENT...]
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image, ImageDraw, ImageFont

LINES = ["Falcons hunt at dawn", "Invoice 2041-77"]


def ultralytics(model):
    from ultralytics import ASSETS, YOLO

    [result] = YOLO(model).predict(ASSETS / "bus.jpg", device="cpu")
    return {"detections": result.boxes.data.tolist()}


def ultralytics_backend(model, device="cpu"):
    """On a GPU it binds the addresses of PyTorch's tensors. PyTorch cannot run on the simulated
    one, so there a tensor's `to` gives a stand-in."""
    import torch
    from ultralytics.nn.backends.onnx import ONNXBackend
    from ultralytics.utils.checks import check_requirements

    images = torch.rand(1, 3, 256, 256, generator=torch.Generator().manual_seed(0))
    if device == "cpu":
        return {"output": ONNXBackend(model, torch.device("cpu")).forward(images)[0].tolist()}
    from bench.gpu_check.framework import Gpu

    class OnGpu:
        def __init__(self, tensor, device):
            self.memory, self.shape, self.device = (
                Gpu(0).tensor(tensor.numpy()),
                tensor.shape,
                device,
            )

        def data_ptr(self):
            return self.memory.address.value

        def contiguous(self):
            return self

    torch.cuda.is_available = lambda: True
    torch.Tensor.to = lambda tensor, device: OnGpu(tensor, device)
    assert check_requirements("onnxruntime-gpu", install=False)
    backend = ONNXBackend(model, torch.device(device))
    assert backend.use_io_binding
    backend.forward(torch.zeros_like(images).to(backend.device))
    [output] = backend.forward(images.to(backend.device))
    return {"output": output.memory.read().tolist()}


def rapidocr(device="cpu"):
    from rapidocr import RapidOCR

    page = Image.new("RGB", (320, 96), "white")
    ImageDraw.Draw(page).text((12, 10), "\n".join(LINES), "black", ImageFont.load_default(28))
    params = {"EngineConfig.onnxruntime.use_cuda": device != "cpu", "Det.limit_side_len": 96}
    ocr = RapidOCR(params=params)
    result = ocr(np.array(page))
    providers = ocr.text_det.session.session.get_providers()
    return {
        "texts": result.txts,
        "scores": result.scores,
        "boxes": result.boxes.tolist(),
        "on": providers[0],
    }


def magika(*paths):
    from magika import Magika

    results = Magika().identify_paths(list(paths))
    return {"labels": [r.output.label for r in results], "scores": [r.score for r in results]}


def rembg(model, photo):
    import rembg

    session = rembg.new_session("u2net_custom", model_path=model)
    mask = rembg.remove(Image.open(photo), session=session, only_mask=True)
    return {"mask": np.array(mask).tolist(), "on": session.inner_session.get_providers()[0]}


if __name__ == "__main__":
    name, results, *arguments = sys.argv[1:]
    found = globals()[name](*arguments) | {"engine": onnxruntime.InferenceSession.__module__}
    Path(results).write_text(json.dumps(found))
