"""Trained models and ONNX's node tests, through the provider."""

import types

import numpy as np
import onnxruntime

from bench.peers.agreement import disagreement
from bench.provider import devices
from bench.scoreboard.suite import load_cases, run_cases
from tests.provider.common import groups_taken, session, stored_tensors

COARSE = "squeezenet-fp16", "retinaface-qdq", "person-qoperator"


def check_coarsely(outputs, expected):
    for ours, theirs in zip(outputs, expected, strict=True):
        ours, theirs = np.float64(ours).ravel(), np.float64(theirs).ravel()
        assert ours @ theirs >= 0.99 * np.linalg.norm(ours) * np.linalg.norm(theirs)


def test_trained_models(test_data):
    models = sorted(test_data.glob("models/*/model.onnx"))
    assert models
    for model in models:
        print(name := model.parent.name)
        feed, expected = stored_tensors(model, loaded := session(model))
        assert len(groups_taken(loaded)) == 1
        if name in COARSE:
            check_coarsely(loaded.run(None, feed), expected)
        else:
            assert (
                disagreement(loaded.run(None, feed), expected, ranked=name == "deimv2-atto") is None
            )


def backend(load):
    def prepare(model, _device):
        loaded = load(model.SerializeToString())
        names = [port.name for port in loaded.get_inputs()]
        arrays = lambda given: [np.array(x) if np.isscalar(x) else x for x in given]  # noqa: E731
        return types.SimpleNamespace(
            run=lambda given: loaded.run(None, dict(zip(names, arrays(given), strict=True)))
        )

    return types.SimpleNamespace(prepare=prepare)


def alone(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def test_the_node_tests_that_onnxruntime_passes_still_pass():
    assert devices()
    theirs = run_cases([case for case in load_cases(backend(alone)) if case.kind == "Node"])
    passed = {name for name, failure in theirs.items() if failure is None}
    cases = load_cases(backend(lambda model: session(model, whole=False)))
    ours = run_cases([case for case in cases if case.name in passed])
    print(len(passed), "of", len(theirs))
    assert len(passed) > 1000
    assert {name: failure for name, failure in ours.items() if failure} == {}
