"""Keras, TensorFlow and JAX models, held to the closed form of a linear model."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from linear import linear_problem, worst_margin

import claimforge as cf
from claimforge.adapters.adapt import adapt
from claimforge.adapters.sample import read_sample
from claimforge.adapters.served import ServedModel

SHAPE = (3, 4, 2)
THREAT = cf.Threat("linf", 0.04, (0, 1))
_model, _x, _y = linear_problem(40, SHAPE)
X, Y, SURVIVORS = _x.numpy(), _y.numpy(), (worst_margin(_model, _x, _y, "linf", 0.04) > 0).sum()
WEIGHT, BIAS = _model[1].weight.detach().numpy().T, _model[1].bias.detach().numpy()


# Imported here, so that only the process that runs these tests pays for it.
@pytest.fixture
def tf():
    import tensorflow

    return tensorflow


@pytest.fixture
def jax():
    import jax

    return jax


def keras_model(scale=1, before=()):
    import keras

    layers = [keras.Input(SHAPE), *before, keras.layers.Flatten(), keras.layers.Dropout(0.5)]
    model = keras.Sequential([*layers, keras.layers.Dense(5, activation="softmax")])
    model.layers[-1].set_weights([scale * WEIGHT, scale * BIAS])
    return model


def audit(model, x=X, **options):
    return cf.audit(model, x, Y, **{"threat": THREAT, "effort": "quick"} | options)


def gradients(run):
    return next(rung for rung in run.rungs if rung.name == "gradient-diagnostics")


def assert_solved(run, backward_pass=None):
    assert (run.verdict, run.result.survivors) == ("stands", SURVIVORS)
    assert gradients(run).status == "passed"
    assert (
        backward_pass in gradients(run).summary
        if backward_pass
        else "The search used" not in gradients(run).summary
    )
    assert run.counterexamples()[1].shape[1:] == SHAPE


def test_a_keras_model_and_its_files(tmp_path):
    model = keras_model()
    assert_solved(run := audit(model, X.astype(np.float64)))
    for name in ("net.keras", "net.h5"):
        model.save(tmp_path / name)
        assert cf.verify(run, model=tmp_path / name)
    assert_solved(audit(str(tmp_path / "net.keras")))
    assert not cf.verify(run, model=keras_model(2))


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_keras_on_another_back_end(backend, tmp_path):
    keras_model(300).save(tmp_path / "net.keras")
    script = (
        "import keras, test_frameworks as t\n"
        "t.assert_solved(run := t.audit('net.keras'), 'straight-through')\n"
        "print(keras.backend.backend(), run.evidence.model.sha256)"
    )
    folders = [Path(__file__).parent, Path(__file__).parents[1], Path(cf.__file__).parents[1]]
    env = os.environ | {"KERAS_BACKEND": backend, "PYTHONPATH": os.pathsep.join(map(str, folders))}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.stdout.split() == [backend, audit(keras_model(300)).evidence.model.sha256], done.stderr


def test_logits_are_recovered_behind_a_saturated_softmax():
    assert_solved(audit(keras_model(1000)), "straight-through")


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_a_file_with_code_is_refused_unrun(suffix, tmp_path):
    import keras

    marker = str(tmp_path / "ran")
    layer = keras.layers.Lambda(lambda x, marker=marker: (open(marker, "w").close(), x)[1])  # noqa: PTH123
    keras_model(before=[layer]).save(path := tmp_path / f"net{suffix}")
    Path(marker).unlink()
    with pytest.raises(cf.InputError, match="needs code of its own"):
        cf.load_model(path)
    assert not Path(marker).exists()


def test_files_that_hold_no_whole_model(tmp_path):
    keras_model().save_weights(tmp_path / "net.weights.h5")
    (tmp_path / "text.h5").write_text("no model")
    zipfile.ZipFile(tmp_path / "empty.keras", "w").close()
    for name, cause in {
        "net.weights.h5": "without their network",
        "text.h5": "cannot open",
        "empty.keras": "cannot open",
    }.items():
        with pytest.raises(cf.InputError, match=cause):
            cf.load_model(tmp_path / name)


def test_an_attack_in_training_mode_leaves_the_keras_model_as_it_was():
    import keras

    model = keras_model(before=[keras.layers.BatchNormalization(epsilon=1e-12)])
    before = model.get_weights()

    def attack(x, y, eps):
        model(x, training=True)
        return x

    run = audit(model, attack=attack)
    assert (run.result.clean_correct, run.result.survivors) == (len(X), SURVIVORS)
    assert all(map(np.array_equal, before, model.get_weights()))


def test_a_tensorflow_function_with_its_own_attack(tf):
    @tf.function
    def model(x):
        flat = tf.reshape(x, (-1, 24))
        return {"features": flat, "scores": flat @ WEIGHT + BIAS}

    def attack(x, y, eps):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.nn.sparse_softmax_cross_entropy_with_logits(y, model(x)["scores"])
        return tf.clip_by_value(x - eps * tf.sign(tape.gradient(loss, x)), 0, 1)

    run = audit(model, tf.constant(X), attack=attack)
    assert (run.verdict, run.findings[0].code, run.result.survivors) == (
        "overturned",
        "wrong-direction",
        SURVIVORS,
    )
    assert run.evidence.model.kind == "TensorFlow function"


def test_a_jax_function_that_refuses_numpy(jax):
    def model(x):
        return x.at[0].multiply(1).reshape(len(x), -1) @ WEIGHT + BIAS

    assert_solved(run := audit(model))
    assert cf.verify(run, model=model)


def test_a_jax_function_with_a_python_branch_is_differentiated_uncompiled(jax):
    def model(x):
        x = jax.numpy.asarray(x)
        return (x if x.max() < 2 else x / 255).reshape(len(x), -1) @ WEIGHT + BIAS

    assert_solved(audit(model))


@pytest.mark.parametrize("framework", ["tensorflow", "jax"])
def test_rounding_and_a_saturated_sigmoid_are_seen_through(framework, tf, jax):
    weight, bias = 500 * (WEIGHT[:, 1:2] - WEIGHT[:, :1]), 500 * (BIAS[1] - BIAS[0])
    if framework == "jax":
        model = jax.jit(lambda x: jax.nn.sigmoid((x * 4096).round().reshape(-1, 24) / 4096 @ weight + bias))
    else:
        model = tf.function(
            lambda x: tf.sigmoid(tf.reshape(tf.round(x * 4096), (-1, 24)) / 4096 @ weight + bias)
        )
    logit = X.reshape(-1, 24) @ weight[:, 0] + bias
    toward = X.reshape(-1, 24) - 0.04 * np.sign(logit)[:, None] * np.sign(weight.T)
    run = cf.audit(model, X, logit > 0, threat=THREAT, effort="quick")
    assert run.result.survivors == ((toward.clip(0, 1) @ weight[:, 0] + bias) * logit > 0).sum()
    assert gradients(run).measurements["obstacles"] == ["round", "squashed output"]


@pytest.mark.parametrize(
    "step", ["tensorflow cast", "tensorflow NumPy", "jax cast", "tensorflow comparison", "jax comparison"]
)
def test_a_step_without_a_slope_is_repaired(step, tf, jax):
    levels = np.arange(2000, dtype=np.float32) / 2000
    defence = {
        "tensorflow cast": lambda x: tf.cast(tf.cast(x * 4096, "int32"), "float32") / 4096,
        "tensorflow NumPy": lambda x: tf.numpy_function(np.copy, [x], "float32"),
        "jax cast": lambda x: (jax.numpy.asarray(x) * 4096).astype("int32").astype("float32") / 4096,
        "tensorflow comparison": lambda x: (
            1 - tf.reduce_mean(tf.cast(x[..., None] + 0 * levels < levels, "float32"), -1)
        ),
        "jax comparison": lambda x: 1 - (jax.numpy.asarray(x)[..., None] + 0 * levels < levels).mean(-1),
    }[step]
    reshape = tf.reshape if step.startswith("tensorflow") else jax.numpy.reshape
    run = audit(lambda x: reshape(defence(x), (-1, 24)) @ WEIGHT + BIAS)
    assert gradients(run).measurements["obstacles"] == [step.split()[1]]
    assert_solved(run, "straight-through")


def test_scores_in_bfloat16(jax):
    run = audit(lambda x: (jax.numpy.asarray(x).reshape(-1, 24) @ WEIGHT + BIAS).astype("bfloat16"))
    assert run.evidence.model.dtype == "bfloat16" and abs(run.result.survivors - SURVIVORS) <= 1


def test_a_graph_without_a_path_puts_no_traceback_in_the_bundle(tf):
    run = audit(lambda x: tf.stop_gradient(tf.reshape(x, (-1, 24))) @ WEIGHT + BIAS)
    assert gradients(run).summary.startswith(
        "The model (TensorFlow function) gives no gradient: TensorFlow finds no differentiable path"
    )


def test_randomness_drawn_in_python_is_not_compiled_away(jax):
    def model(x):
        return jax.numpy.asarray(x).reshape(-1, 24) @ WEIGHT + BIAS + np.random.randn(len(x), 5)

    sample = read_sample(X, Y)
    served = ServedModel(adapt(model, sample.form), sample)
    for scores in (served.scores, served.trace):
        assert not np.allclose(scores(sample.x), scores(sample.x))


def test_the_report_says_why_there_is_no_gradient_and_quotes_nothing(tf):
    def model(x):
        if not isinstance(x, np.ndarray):
            raise KeyError("hunter2")
        return tf.constant(x.reshape(len(x), -1) @ WEIGHT + BIAS)

    run = audit(model)
    assert "raised KeyError" in gradients(run).summary and "`surrogate=`" in gradients(run).summary
    assert "hunter2" not in run.evidence.model_dump_json()
    assert "transfer" in audit(model, surrogate=keras_model()).claim


def test_art_estimators_of_tensorflow_and_jax(tf, jax):
    from art.attacks.evasion import ProjectedGradientDescent
    from art.defences.preprocessor import FeatureSqueezing
    from art.estimators.classification import TensorFlowV2Classifier
    from art.experimental.estimators.classification import JaxClassifier

    def logits(x, training):
        return (tf.reshape(tf.cast(x, "float32"), (-1, 24)) * 0.5 + 0.25) @ WEIGHT + BIAS

    loss = tf.keras.losses.CategoricalCrossentropy(from_logits=True)
    squeezing = FeatureSqueezing((0, 1), 14)
    for model, options in (
        (keras_model(), {}),
        (logits, {"preprocessing": (0.25, 0.5), "preprocessing_defences": squeezing}),
    ):
        estimator = TensorFlowV2Classifier(model, 5, SHAPE, loss, clip_values=(0, 1), **options)
        assert_solved(audit(estimator))
    attack = ProjectedGradientDescent(estimator, eps=0.04, eps_step=1e-4, max_iter=3, verbose=False)
    run = audit(estimator, attack=attack)
    assert (run.verdict, run.findings[0].code) == ("overturned", "too-few-steps")

    def predict(weights, x):
        return jax.numpy.asarray(x).reshape(-1, 24) @ weights[0] + weights[1]

    assert_solved(audit(JaxClassifier([WEIGHT, BIAS], predict, None, None, SHAPE, 5)))


def test_keras_data_sets_are_read_in_one_pass(tf):
    class Batches(tf.keras.utils.PyDataset):
        def __len__(self):
            return 4

        def __getitem__(self, i):
            return X[10 * i : 10 * i + 10], Y[10 * i : 10 * i + 10]

    plain, one_hot = (tf.data.Dataset.from_tensor_slices((X, y)) for y in (Y, np.eye(5)[Y]))
    for source in (
        plain,
        plain.shuffle(40).batch(7),
        one_hot,
        one_hot.batch(5, drop_remainder=True),
        Batches(),
    ):
        sample = read_sample(source, None)
        pairs = sorted(zip(sample.x.tolist(), sample.y.tolist(), strict=True))
        assert pairs == sorted(zip(X.reshape(40, -1).tolist(), Y.tolist(), strict=True))
        assert sample.form.shape == SHAPE
    for source, cause in (
        (plain.repeat(), "for ever"),
        (plain.map(lambda x, y: {"image": x}), "as_supervised"),
    ):
        with pytest.raises(cf.InputError, match=cause):
            read_sample(source, None)


def test_a_saved_model_as_a_folder_an_object_or_a_signature(tf, tmp_path):
    keras_model().export(folder := str(tmp_path / "served"), verbose=False)
    assert_solved(run := audit(folder, X.astype(np.float64)))
    loaded = tf.saved_model.load(folder)
    assert cf.verify(run, model=loaded) and cf.verify(run, model=loaded.signatures["serving_default"])


def test_the_predict_method_stands_for_its_model():
    assert adapt(keras_model().predict, read_sample(X, Y).form).traceable


def test_a_declared_shape_lays_out_a_file_and_explains_a_misfit(tmp_path):
    import keras

    model = keras.Sequential([keras.Input((6, 6, 1)), keras.layers.Conv2D(2, 6), keras.layers.Flatten()])
    for shape in ((6, 6), (1, 6, 6), (6, 6, 1)):
        np.savez(path := tmp_path / "data.npz", x=np.zeros((3, *shape), "float32"), y=np.zeros(3, int))
        assert cf.load_data(path, model=model).x.shape == (3, 6, 6, 1)
    with pytest.raises(
        cf.InputError, match=r"takes inputs of shape \(6, 6, 1\), and the data's have shape \(3, 4, 2\)"
    ):
        audit(model)
