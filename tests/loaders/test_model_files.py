"""ONNX files, torch.export programs and state dicts give the closed-form answer, and replay."""

import copy
import pickle
import sys

import linear_subject as subject
import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from linear_subject import EPS, WEIGHT, X, Y, network
from onnx import TensorProto, helper, numpy_helper
from safetensors.torch import save_file

import claimforge as cf
from claimforge.loaders.vision import needs_vision

THREAT = cf.Threat("linf", EPS, (0, 1))
BUILDER = f"{subject.__file__}:skeleton"


def audit(model, x=X, threat=THREAT, **options):
    return cf.audit(model, x, Y, threat=threat, effort="quick", **options)


def save_graph(path, nodes, inputs, outputs, constants=None):
    tensors = [numpy_helper.from_array(value, name) for name, value in (constants or {}).items()]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 1)]
    graph = helper.make_graph(nodes, "test", inputs, outputs, tensors)
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    return path


def linear_onnx(path, batch="n", last=False, kind=TensorProto.FLOAT):
    weight = WEIGHT.reshape(3, 3, 6, 6).transpose(0, 2, 3, 1).reshape(3, -1) if last else WEIGHT
    nodes = [
        helper.make_node("Cast", ["x"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Reshape", ["floats", "shape"], ["flat"]),
        helper.make_node("MatMul", ["flat", "weight"], ["logits"]),
    ]
    return save_graph(
        path,
        nodes,
        [helper.make_tensor_value_info("x", kind, [batch, *((6, 6, 3) if last else (3, 6, 6))])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [batch, 3])],
        {"weight": weight.T.copy(), "shape": np.array([-1 if batch == "n" else batch, 108])},
    )


def test_the_budget_leaves_some_rows_standing_and_breaks_others():
    assert 4 < subject.survivors() < len(X) - 4


@pytest.mark.parametrize(("batch", "last"), [("n", False), (16, True)])
def test_onnx_is_searched_with_gradients_and_replays(tmp_path, batch, last):
    path = linear_onnx(tmp_path / "net.onnx", batch, last)
    run = audit(path, out=tmp_path / "run")
    assert (run.verdict, run.result.survivors) == ("stands", subject.survivors())
    assert sum(rung.gradient_passes for rung in run.evidence.rungs) > 0
    rows, points = run.counterexamples()
    assert (subject.scores(points).argmax(1) != Y[rows]).all()
    assert cf.verify(run, model=str(path))
    assert not cf.verify(run, model=linear_onnx(tmp_path / "other.onnx", 2, last))


def test_a_conversion_that_disagrees_is_dropped(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        needs_vision("onnx2pytorch", "this test"), "ConvertModel", lambda proto: subject.skeleton()
    )
    model = cf.load_model(linear_onnx(tmp_path / "net.onnx"))
    assert not model.has_twin(torch.tensor(X))
    assert "without gradients" in capsys.readouterr().err
    np.testing.assert_allclose(model(X), subject.scores(X), atol=1e-4)


def test_an_attack_can_differentiate_a_copy_of_an_onnx_model(tmp_path):
    model = pickle.loads(pickle.dumps(cf.load_model(linear_onnx(tmp_path / "net.onnx", 1, last=True))))
    x = torch.tensor(X[:3], requires_grad=True)
    model(x)[:, 1].sum().backward()
    np.testing.assert_allclose(x.grad.flatten(1), WEIGHT[[1, 1, 1]], atol=1e-6)


def test_a_model_of_bytes_needs_a_threat_in_bytes(tmp_path):
    path = linear_onnx(tmp_path / "net.onnx", kind=TensorProto.UINT8)
    with pytest.raises(cf.InputError, match="whole numbers"):
        audit(path)
    assert (cf.load_model(path)(subject.BYTES).argmax(1) == Y).all()


def test_a_converted_estimator_takes_columns_by_name_and_gives_scores_first(tmp_path):
    names = {"classlabels_strings": ["no", "yes"], "domain": "ai.onnx.ml"}
    rule = {"coefficients": [1.0, 0.0, 0.0, 1.0], "intercepts": [0.0, 0.0], "post_transform": "SOFTMAX"}
    nodes = [
        helper.make_node("Concat", ["debt", "income"], ["x"], axis=1),
        helper.make_node("LinearClassifier", ["x"], ["label", "p"], **rule, **names),
        helper.make_node("ZipMap", ["p"], ["probabilities"], **names),
    ]
    shares = helper.make_map_type_proto(
        TensorProto.STRING, helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    )
    outputs = [
        helper.make_tensor_value_info("label", TensorProto.STRING, ["n"]),
        helper.make_value_info("probabilities", helper.make_sequence_type_proto(shares)),
    ]
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 1]) for name in ("debt", "income")]
    path = save_graph(tmp_path / "loans.onnx", nodes, inputs, outputs)
    table = pd.DataFrame({"Income": [2.0, 0.0], "debt": [1.0, 1.0]})
    model = cf.load_model(path)
    assert model.class_names == ["no", "yes"]
    np.testing.assert_allclose(model(table)[:, 1], [1 / (1 + np.exp(-1)), 1 / (1 + np.e)], atol=1e-6)
    assert cf.load_model(path, output="label")(table).tolist() == ["yes", "no"]
    with pytest.raises(cf.InputError, match="did you mean 'label'"):
        cf.load_model(path, output="lable")(table)


def test_a_wrong_shape_is_refused_with_both_shapes(tmp_path):
    with pytest.raises(cf.InputError, match=r"shape \(3, 6, 6\).*\(6, 3, 6\)"):
        audit(linear_onnx(tmp_path / "net.onnx"), X.reshape(-1, 6, 3, 6))


def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(cf.InputError, match="pip install onnxruntime"):
        cf.load_model(linear_onnx(tmp_path / "net.onnx"))


class Rounded(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.net = network()

    def forward(self, x):
        return self.net((x * 255).round() / 255)


def test_an_exported_program_with_a_fixed_batch(tmp_path):
    torch.export.save(torch.export.export(network(), (torch.tensor(X[:16]),)), tmp_path / "net.pt2")
    run = audit(cf.load_model(tmp_path / "net.pt2"), out=tmp_path / "run")
    assert (run.verdict, run.result.survivors) == ("stands", subject.survivors())
    assert cf.verify(run, model=tmp_path / "net.pt2")


def test_rounding_inside_an_exported_program_is_seen_through():
    batch = {0: torch.export.Dim("batch", min=3, max=512)}
    program = torch.export.export(Rounded().eval(), (torch.tensor(X),), dynamic_shapes=[batch])
    run = audit(program, threat=cf.Threat("linf", "4/255", (0, 1), grid="1/255"))
    assert run.result.survivors == subject.survivors(4 / 255)
    assert "straight-through" in str(run.evidence.rungs)


@pytest.mark.parametrize("form", ["safetensors", "plain", "checkpoint"])
def test_a_state_dict_is_loaded_into_the_builders_network(tmp_path, form):
    state, path = network().state_dict(), tmp_path / f"net.{'safetensors' if form == 'safetensors' else 'pt'}"
    checkpoint = {"epoch": 3, "state_dict": {f"module.{key}": value for key, value in state.items()}}
    (save_file if form == "safetensors" else torch.save)(checkpoint if form == "checkpoint" else state, path)
    for model in (cf.load_model(BUILDER, weights=path), cf.load_model(f"{BUILDER}@{path}")):
        assert not model.training
        assert torch.equal(model[0].weight, state["0.weight"])


def test_one_of_several_state_dicts_must_be_chosen(tmp_path):
    state = network().state_dict()
    torch.save({"model": subject.skeleton().state_dict(), "ema": copy.copy(state)}, tmp_path / "net.pt")
    with pytest.raises(cf.InputError, match=r"several sets of weights \(model, ema\)"):
        cf.load_model(BUILDER, weights=tmp_path / "net.pt")
    assert torch.equal(cf.load_model(BUILDER, weights=f"{tmp_path}/net.pt#ema")[0].weight, state["0.weight"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (network(), "could run code"),
        ({"1.weight": torch.zeros(1)}, "lacks '0.weight'; it has the unknown '1.weight'"),
        ({"0.weight": torch.zeros(1)}, r"has shape \(1,\), not \(3, 3, 6, 6\)"),
    ],
)
def test_weights_that_do_not_fit_are_refused(tmp_path, content, message):
    torch.save(content, tmp_path / "net.pt")
    with pytest.raises(cf.InputError, match=message):
        cf.load_model(BUILDER, weights=tmp_path / "net.pt")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("net.joblib", "runs its code"),
        ("net.pth", "--weights"),
        ("net.py", "file.py:name"),
        ("net.onnx", "cannot open net.onnx"),
        ("net.pt2", "not a file from torch.export"),
        ("net.caffemodel", "cannot tell what model"),
    ],
)
def test_other_files_are_refused_with_the_way_in(tmp_path, name, message):
    (tmp_path / name).write_text("not a model")
    with pytest.raises(cf.InputError, match=message):
        cf.load_model(tmp_path / name)


def test_replay_on_a_model_with_another_kind_of_output_is_a_problem_and_no_crash():
    run = audit(subject.scores, threat=cf.Threat("linf", 0.2, (0, 1)))
    assert cf.verify(run, model=subject.scores)
    for other in (lambda x: subject.scores(x).argmax(1), lambda x: {"scores": subject.scores(x)}):
        assert "not the audited model" in str(cf.verify(run, model=other))
