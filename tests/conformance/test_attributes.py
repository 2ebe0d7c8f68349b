"""Opsets and attributes: each is honoured, known not to matter, or an error that names it."""

from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from onnxruntime.capi._pybind_state import get_all_operator_schema

from tests.conformance.common import assert_like_peer, floats, run_tercel
from tests.conformance.common import tercel as library

SCHEMAS = [s for s in onnx.defs.get_all_schemas_with_history() if s.name != "Constant"]
UNKNOWN_WORDS = "has no attribute"


def untyped(names):
    return [onnx.ValueInfoProto(name=name) for name in names]


def body(inputs, outputs):
    nodes = [helper.make_node("Identity", ["x0"], [f"b{i}"]) for i in range(outputs)]
    names = [f"a{i}" for i in range(inputs)]
    return helper.make_graph(nodes, "body", untyped(names), untyped(n.output[0] for n in nodes))


def tensor(*values, dtype=np.float32):
    return numpy_helper.from_array(np.array(values, dtype))


STUMP = {
    **{f"nodes_{name}": [0] for name in ("treeids", "nodeids", "featureids")},
    **{"nodes_modes": ["LEAF"], "nodes_truenodeids": [0], "nodes_falsenodeids": [0]},
    "nodes_values": [0.0],
}
# What an operator needs in order to load, and values for attributes that 1, 1.0 or "a" do not fit.
NEEDS = {
    "BitShift": {"direction": "LEFT"},
    "CategoryMapper": {"cats_strings": ["a"], "cats_int64s": [1]},
    "DequantizePacked": {"format": "gguf:q8_0", "shape": [32]},
    "DictVectorizer": {"string_vocabulary": ["a"]},
    "FlexAttention": {"score_mod": body(1, 1), "prob_mod": body(1, 1)},
    "FusedConv": {"activation": "Relu"},
    "FusedGemm": {"activation": "Relu"},
    "Gradient": {"xs": ["x0"], "y": "early"},
    "If": {"then_branch": body(0, 1), "else_branch": body(0, 1)},
    "LabelEncoder": {"keys_int64s": [1], "values_int64s": [1], "classes_strings": ["a"]},
    "LinearClassifier": {"classlabels_ints": [1]},
    "LinearRegressor": {"coefficients": [1.0]},
    "LpPool": {"kernel_shape": [1]},
    "Loop": {"body": body(2, 2)},
    "MaxRoiPool": {"pooled_shape": [1, 1]},
    "Momentum": {"mode": "standard"},
    "OneHotEncoder": {"cats_int64s": [1]},
    "Pack": {"bits": 1},
    "Reshape": {"shape": [1]},
    "Scan": {"body": body(1, 1)},
    "SequenceMap": {"body": body(1, 1)},
    "SVMClassifier": {"classlabels_ints": [1], "coefficients": [1.0], "rho": [1.0]},
    "SVMRegressor": {"coefficients": [1.0], "rho": [1.0]},
    "TfIdfVectorizer": {"pool_int64s": [1], "ngram_counts": [0], "mode": "TF"},
    "TreeEnsemble": {
        **{f"nodes_{side}leafs": [1] for side in ("true", "false")},
        **{f"nodes_{side}nodeids": [0] for side in ("true", "false")},
        **{"nodes_modes": tensor(0, dtype=np.uint8), "leaf_targetids": [0], "tree_roots": [0]},
    },
    "TreeEnsembleClassifier": STUMP
    | {"classlabels_int64s": [1], "class_weights": [1.0]}
    | {f"class_{name}": [0] for name in ("treeids", "nodeids", "ids")},
    "TreeEnsembleRegressor": STUMP
    | {"target_weights": [1.0]}
    | {f"target_{name}": [0] for name in ("treeids", "nodeids", "ids")},
    "Unpack": {"bits": 1},
    "ZipMap": {"classlabels_int64s": [1]},
}
INPUT_COUNTS = {"Loop": 2, "QLinearConcat": 5}
PLAIN_VALUES = {
    AttributeProto.INT: 1,
    AttributeProto.FLOAT: 1.0,
    AttributeProto.STRING: "a",
    AttributeProto.INTS: [1],
    AttributeProto.FLOATS: [1.0],
    AttributeProto.STRINGS: ["a"],
    AttributeProto.TENSOR: tensor(1),
    AttributeProto.TYPE_PROTO: helper.make_tensor_type_proto(TensorProto.FLOAT, None),
}

# They cannot change a result, so any value will do.
IRRELEVANT = {
    "Dropout": {"ratio", "is_test"},  # before opset 12, it never drops anything
    "Gemm": {"broadcast"},
    "GRU": {"output_sequence"},
    "LSTM": {"output_sequence"},
    "RNN": {"output_sequence"},
    "LabelEncoder": {"default_float", "default_string"},  # where the values are integers
    "LinearAttention": {"chunk_size"},
    "Optional": {"type"},
    "StringNormalizer": {"locale"},
    "SVMClassifier": {"prob_a", "prob_b"},  # without support vectors, as here
    "TreeEnsemble": {"nodes_hitrates"},
    "TreeEnsembleClassifier": {"nodes_hitrates", "nodes_hitrates_as_tensor"},
    "TreeEnsembleRegressor": {"nodes_hitrates", "nodes_hitrates_as_tensor"},
}
# ONNX gives these only to a related operator. They mean the same here.
BORROWED = {
    "Col2Im": {"auto_pad", "kernel_shape"},
    "DeformConv": {"auto_pad"},
    "MaxUnpool": {"auto_pad", "dilations"},
}


def value_for(attribute):
    if attribute.name == "to" and attribute.type == AttributeProto.STRING:
        return "FLOAT"
    default = attribute.default_value
    return helper.get_attribute_value(default) if default.type else PLAIN_VALUES[attribute.type]


def least_attributes(schema):
    given = {name: v for name, v in NEEDS.get(schema.name, {}).items() if name in schema.attributes}
    needed = (a for a in schema.attributes.values() if a.required and a.name not in given)
    return given | {attribute.name: value_for(attribute) for attribute in needed}


def model_of(nodes, opsets, inputs=("x0",), outputs=("y0",), functions=()):
    typed = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in inputs]
    graph = helper.make_graph(nodes, "graph", typed, untyped(outputs))
    imports = [helper.make_opsetid(*pair) for pair in opsets]
    return helper.make_model(graph, opset_imports=imports, functions=functions, ir_version=10)


def complaint(model):
    try:
        library.InferenceSession(model.SerializeToString(), device="ref", threads=1)
    except library.TercelError as error:
        return str(error)
    return ""


def complaint_about(schema, attributes):
    """The inputs have no shape, so loading does no more than read the node."""
    count = min(INPUT_COUNTS.get(schema.name, schema.min_input), schema.max_input)
    inputs = [f"x{i}" for i in range(count)]
    outputs = [f"y{i}" for i in range(max(schema.min_output, 1))]
    node = helper.make_node(schema.name, inputs, outputs, domain=schema.domain)
    node.attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
    opsets = {"": 21, schema.domain: schema.since_version}.items()
    nodes = [helper.make_node("Neg", ["x0"], ["early"]), node]
    return complaint(model_of(nodes, opsets, inputs or ["x0"], outputs))


def label(schema, name=""):
    return f"{schema.name}-{schema.since_version} {name}"


def test_every_operator_loads_at_every_opset():
    found = {label(s): complaint_about(s, least_attributes(s)) for s in SCHEMAS}
    assert not {name: text for name, text in found.items() if text}


def test_every_attribute_is_read_or_known_not_to_matter():
    """An operator that reads an attribute refuses one of a kind that no operator takes."""
    wrong = {}
    for schema in SCHEMAS:
        for name in schema.attributes:
            text = complaint_about(schema, least_attributes(schema) | {name: [tensor(1)]})
            ignored = name in IRRELEVANT.get(schema.name, ()) or name == "consumed_inputs"
            ignored &= (schema.name, schema.since_version) != ("LabelEncoder", 1)
            if UNKNOWN_WORDS in text or bool(text) == ignored:
                wrong[label(schema, name)] = text
    assert not wrong, str(wrong)


def not_refused(schema, names):
    text = complaint_about(schema, least_attributes(schema) | {name: [tensor(1)] for name in names})
    if all(f"'{name}'" in text.partition(UNKNOWN_WORDS)[2] for name in names):
        return set()
    half = len(names) // 2
    return (
        not_refused(schema, names[:half]) | not_refused(schema, names[half:]) if half else {*names}
    )


def test_attributes_of_other_operators_are_refused():
    own = defaultdict(set)
    for schema in SCHEMAS:
        own[schema.name] |= set(schema.attributes)
    standard = {name for s in SCHEMAS if not s.domain for name in s.attributes} | {"made_up"}
    accepted = {}
    for name, schema in {s.name: s for s in sorted(SCHEMAS, key=lambda s: s.since_version)}.items():
        if found := not_refused(schema, sorted(standard - own[name] - {"consumed_inputs"})):
            accepted[name] = found
    assert accepted == BORROWED


PLAIN_ATTENTION = {"do_rotary": 0, "past_present_share_buffer": 0}
FOUR_BITS = {"bits": 4, "block_size": 16}
# Apart from NEEDS, since ONNX has operators of some of these names.
MICROSOFT_NEEDS = NEEDS | {
    "Attention": PLAIN_ATTENTION | {"qkv_hidden_sizes": [1] * 3},
    "DynamicQuantizeLSTM": {"activations": ["Tanh"] * 3, "direction": "forward"},
    "GatherBlockQuantized": FOUR_BITS,
    "MatMulBnb4": {"block_size": 16},
    "MatMulNBits": FOUR_BITS | {"weight_prepacked": 0},
    "NhwcFusedConv": {"activation": "Relu"},
    "QAttention": PLAIN_ATTENTION,
    "RotaryEmbedding": {"is_packed_batching": 0},
}


def test_every_attribute_of_onnx_runtimes_own_operators_is_known():
    ours = {op.name for op in library.list_operators() if op.domain == "com.microsoft"}
    schemas = [
        s for s in get_all_operator_schema() if s.domain == "com.microsoft" and s.name in ours
    ]
    assert len(schemas) == len(ours)
    words = {"auto_pad": "VALID", "padding_mode": "zeros", "mode": "nearest"}
    for schema in schemas:
        plain = {
            name: words.get(name, PLAIN_VALUES[int(a.type)])
            for name, a in schema.attributes.items()
        }
        attributes = plain | MICROSOFT_NEEDS.get(schema.name, {})
        assert complaint_about(schema, attributes) == ""
        assert f"{UNKNOWN_WORDS} 'made_up'" in complaint_about(schema, attributes | {"made_up": 1})


FREE_TEXT = {"equation", "pattern", "delimiter", "locale", "default_string"}


def test_unknown_words_are_refused():
    for schema in SCHEMAS:
        for name, attribute in schema.attributes.items():
            if attribute.type == AttributeProto.STRING and name not in FREE_TEXT:
                text = complaint_about(schema, least_attributes(schema) | {name: "made_up"})
                assert "'made_up'" in text, label(schema, name)


@pytest.mark.parametrize(
    ("op", "name", "value", "named"),
    [
        ("LSTM", "layout", 2, "'layout' is 2"),
        ("LSTM", "activations", ["Tanh", "Tanh", "Made"], "'Made'"),
        ("MaxPool", "storage_order", 2, "'storage_order' is 2"),
        ("Mod", "fmod", -1, "'fmod' is -1"),
        ("Cast", "to", 99, "'to' is 99"),
        ("SequenceEmpty", "dtype", 99, "'dtype' is 99"),
        ("Attention", "left_window_size", -2, "left_window_size"),
    ],
)
def test_unknown_numbers_and_listed_words_are_refused(op, name, value, named):
    schema = onnx.defs.get_schema(op)
    assert named in complaint_about(schema, least_attributes(schema) | {name: value})


def test_a_misspelt_attribute_that_is_required_is_named():
    text = complaint(model_of([unary("MaxPool", kernel_size=[2])], [("", 21)]))
    assert "'kernel_shape' is required, but it has only 'kernel_size'" in text


def test_an_attribute_given_twice_is_refused():
    node = helper.make_node("Elu", ["x0"], ["y0"], alpha=1.0)
    node.attribute.append(helper.make_attribute("alpha", 2.0))
    assert "'alpha' is given twice" in complaint(model_of([node], [("", 21)]))


def test_notes_of_tools_are_allowed():
    node = helper.make_node("Neg", ["x0"], ["y0"], __note="kept by a tool")
    assert_like_peer(model_of([node], [("", 21)]).SerializeToString(), {"x0": floats(2)})


def placed(node, where, opsets):
    """A model in which `node` reads the constant x0 and gives y0, under those imports."""
    nodes = [helper.make_node("Constant", [], ["x0"], value=tensor([1, 2], [3, 5])), node]
    if where == "subgraph":
        inner = helper.make_graph(nodes, "inner", [], untyped(["y0"]))
        true = helper.make_node("Constant", [], ["true"], value=tensor(1, dtype=bool))
        choice = helper.make_node("If", ["true"], ["y"], then_branch=inner, else_branch=inner)
        return model_of([true, choice], opsets, (), ["y"])
    if where == "function":
        imports = [helper.make_opsetid(*pair) for pair in opsets]
        function = helper.make_function("local", "F", [], ["y0"], nodes, imports)
        call = helper.make_node("F", [], ["y"], domain="local")
        return model_of([call], [("", 11), ("local", 1)], (), ["y"], [function])
    return model_of(nodes, opsets, ())


def unary(op, **attributes):
    domain, _, op_type = op.rpartition(".")
    return helper.make_node(op_type, ["x0"], ["y0"], domain=domain, **attributes)


@pytest.mark.parametrize("where", ["graph", "subgraph", "function"])
@pytest.mark.parametrize(
    ("node", "opset", "named"),
    [
        (unary("Neg"), 30, "opset 30 of ai.onnx"),
        (unary("ai.onnx.ml.Binarizer"), 6, "opset 6 of ai.onnx.ml"),
        (unary("com.microsoft.Gelu"), 2, "opset 2 of com.microsoft"),
        (unary("Identity", made_up=1), 21, "'made_up'"),
        (unary("Gelu", approximate="made_up"), 21, "'made_up'"),
        (helper.make_node("Constant", [], ["y0"], value_bool=1), 21, "'value_bool'"),
    ],
    ids=["opset", "ml", "microsoft", "attribute", "word", "constant"],
)
def test_loading_and_folding_name_what_is_unknown(tercel, tmp_path, where, node, opset, named):
    model = placed(node, where, {"": 21, node.domain: opset}.items())
    assert named in complaint(model)
    onnx.save(model, tmp_path / "in.onnx")
    done = tercel(
        "edit", tmp_path / "in.onnx", "--fold", "--output", tmp_path / "out.onnx", status=2
    )
    assert named in done.stderr and not (tmp_path / "out.onnx").exists()


def test_the_newest_opset_of_each_domain_is_onnxs():
    for domain, (_, newest) in onnx.defs.C.schema_version_map().items():
        for schema in [s for s in SCHEMAS if s.domain == domain][:1]:
            node = helper.make_node(schema.name, ["x0"], ["y0"], domain=domain)
            text = complaint(model_of([node], [(domain, newest + 1)]))
            assert text.endswith(f"is unknown; the newest that Tercel reads is {newest}")


def test_opset_zero_is_refused():
    assert "opset 0 of ai.onnx" in complaint(model_of([unary("Neg")], [("", 0)]))


@pytest.mark.parametrize("where", ["graph", "subgraph", "function"])
@pytest.mark.parametrize(
    "opsets",
    [
        [("", 11), ("", 13)],
        [("", 13), ("", 11)],
        [("", 11), ("ai.onnx", 13)],
        [("ai.onnx", 0), ("", 13)],
    ],
    ids=str,
)
def test_a_domain_imported_twice_has_its_highest_version(where, opsets):
    """Before opset 13, this Softmax runs over both axes."""
    (y,) = run_tercel(placed(unary("Softmax", axis=0), where, opsets).SerializeToString(), {})
    powers = np.exp([[1, 2], [3, 5]])
    np.testing.assert_allclose(y, powers / powers.sum(0), 1e-5)
