"""Small models for the fuzzer to start from. Each holds its inputs' data as initializers."""

import warnings
from collections.abc import Iterator

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

from tests.fuzz.file_seeds import archives

HEADER = """<ir_version: 10,
    opset_import: ["": 21, "TRT": 1, "com.microsoft": 1, "ai.onnx.ml": 3, "local": 1]>"""

# Inputs get random data, and those whose names start with w become constants.
GRAPHS = """
dense (float[1,3,9,9] x, float[8,3,3,3] w, float[8] wb, float[8,8,1,1] w2) => (y) {
    pads = Constant <value_ints = [0, 0, 1, 1, 0, 0, 1, 1]> ()
    a = Pad (x, pads)
    b = Conv <strides = [2, 2]> (a, w, wb)
    c = BatchNormalization (b, wb, wb, wb, wb)
    s = Sigmoid (c)
    d = Mul (c, s)
    e = Conv (d, w2)
    f = Add (e, d)
    y = Relu (f)
}

separable (float[1,8,8,8] x, float[16,8,1,1] w, float[16,1,3,3] wd, float[8,16,1,1] w2) => (y) {
    a = Conv (x, w)
    b = HardSwish (a)
    c = Conv <group = 16, pads = [1, 1, 1, 1], dilations = [1, 1]> (b, wd)
    d = LeakyRelu <alpha = 0.1> (c)
    e = Conv (d, w2)
    y = Add (e, x)
}

pyramid (float[1,4,6,6] x, float[4,4,3,3] w, float[8,2,2,2] wt) => (y, z) {
    scales = Constant <value_floats = [1.0, 1.0, 2.0, 2.0]> ()
    shape = Constant <value_ints = [0, -1, 2]> ()
    a = Conv <auto_pad = "SAME_UPPER"> (x, w)
    b = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (a)
    c = Resize <mode = "linear"> (b, , scales)
    d = Concat <axis = 1> (a, c)
    e = ConvTranspose <strides = [2, 2]> (d, wt)
    f = Transpose <perm = [0, 2, 3, 1]> (e)
    g = Reshape (f, shape)
    h = Softmax (g)
    y, z = Split <axis = 2, num_outputs = 2> (h)
}

detector (float[1,12,4] boxes, float[1,12,3] logits, float[1,12,4] w, float[1,4,5,5] map) => (y) {
    axis = Constant <value_ints = [3]> ()
    scores = Sigmoid (logits)
    n, kept, s, c = TRT.EfficientNMS_TRT <score_threshold = 0.3, iou_threshold = 0.5,
        max_output_boxes = 4, background_class = -1, score_activation = 0, box_coding = 1,
        class_agnostic = 0> (boxes, scores, w)
    regions = Unsqueeze (kept, axis)
    crops = TRT.CropAndResize <crop_height = 4, crop_width = 4> (map, regions)
    flat = Constant <value_ints = [-1, 4, 4, 4]> ()
    rows = Reshape (crops, flat)
    y = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (rows)
}

batched (float[2,6,1,4] boxes, float[2,6,3] scores) => (n, b, s, c) {
    n, b, s, c = TRT.BatchedNMSDynamic_TRT <shareLocation = 1, backgroundLabelId = -1,
        numClasses = 3, topK = 5, keepTopK = 4, scoreThreshold = 0.1, iouThreshold = 0.5,
        isNormalized = 1, clipBoxes = 1> (boxes, scores)
}

levels (float[1,3,4] rois, float[1,2,8,8] a, float[1,2,4,4] b, float[1,2,2,2] c,
        float[1,2,1,1] d) => (y) {
    y = TRT.PyramidROIAlign_TRT <pooled_size = 2, image_size = [32, 32], fpn_scale = 8,
        sampling_ratio = 0> (rois, a, b, c, d)
}

regions (float[2,3,6,6] x, float[4,4] rois, int32[4] batch) => (y, z) {
    size = Constant <value = int32[2] {3, 2}> ()
    y = TRT.ROIAlign_TRT <output_height = 2, output_width = 2, sampling_ratio = 2, mode = 1,
        spatial_scale = 4.0, coordinate_transformation_mode = 1> (x, rois, batch)
    z = com.microsoft.CropAndResize <mode = "bilinear"> (x, rois, batch, size)
}

selected (float[1,8,4] boxes, float[1,2,8] scores, float[4,3] w) => (y, where) {
    most = Constant <value_ints = [3]> ()
    iou = Constant <value_floats = [0.5]> ()
    two = Constant <value_int = 2> ()
    picks = NonMaxSuppression (boxes, scores, most, iou)
    rows = Gather <axis = 1> (picks, two)
    kept = Gather <axis = 1> (boxes, rows)
    product = MatMul (kept, w)
    y, order = TopK (product, most)
    where = NonZero (order)
}

flow (float[3,4] x, bool go, float[4,4] w) => (y, z, parts) {
    trips = Constant <value_int = 3> ()
    none = SequenceEmpty ()
    y, list, z = Loop (trips, , x, none) <body = body (int64 i, bool c, v, l) => (c, u, m, t) {
        u = If (go) <then_branch = yes () => (p) { p = MatMul (v, w) },
                     else_branch = no () => (q) { q = Concat <axis = 0> (v, x) }>
        m = SequenceInsert (l, u)
        t = ReduceSum <keepdims = 0> (u)
    }>
    parts = ConcatFromSequence <axis = 0> (list)
}

calls (float[2,3] x) => (y) { y = local.Twice <slope = 0.5> (x) }
<domain: "local", opset_import: ["": 21]>
Twice <slope> (a) => (c) { b = LeakyRelu <alpha: float = @slope> (a) c = Add (b, b) }
"""


def written_models() -> Iterator[onnx.ModelProto]:
    random = np.random.default_rng(0)
    for text in GRAPHS.strip().split("\n\n"):
        model = onnx.parser.parse_model(HEADER + text)
        for port in list(model.graph.input):
            declared = port.type.tensor_type
            dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
            data = np.asarray(random.random([dim.dim_value for dim in declared.shape.dim]), dtype)
            model.graph.initializer.append(numpy_helper.from_array(data, port.name))
            if port.name.startswith("w"):
                model.graph.input.remove(port)
        yield model


def node_tests() -> Iterator[onnx.ModelProto]:
    """Those of ONNX whose inputs are all tensors."""
    with warnings.catch_warnings(action="ignore"):  # the cases overflow on purpose
        cases = load_model_tests(kind="node")
    assert cases, "onnx offers no node tests"
    for case in sorted(cases, key=lambda case: case.name):
        model, inputs = case.model, case.data_sets[0][0]
        if not all(port.type.HasField("tensor_type") for port in model.graph.input):
            continue
        for port, data in zip(model.graph.input, inputs, strict=True):
            is_encoded = isinstance(data, onnx.TensorProto)
            tensor = model.graph.initializer.add()
            tensor.CopyFrom(data if is_encoded else numpy_helper.from_array(np.asarray(data)))
            tensor.name = port.name
        yield model


def zipped_models() -> Iterator[bytes]:
    """With external data in the archive."""
    model = onnx.parser.parse_model(HEADER + "g () => (y) { y = Neg (w) }")
    weights = model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[4])
    weights.data_location = onnx.TensorProto.EXTERNAL
    for key, value in (("location", "w.bin"), ("offset", "8"), ("length", "16")):
        weights.external_data.add(key=key, value=value)
    return archives({"m/model.onnx": model.SerializeToString(), "m/w.bin": bytes(range(24))})


def seeds() -> Iterator[bytes]:
    for model in (*written_models(), *node_tests()):
        yield model.SerializeToString()
    yield from zipped_models()
