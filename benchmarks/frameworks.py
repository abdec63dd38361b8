"""The same weights in torch, Keras, TensorFlow and JAX, and quantised: survivors and CPU seconds of a whole audit.

python benchmarks/frameworks.py [--model NAME] [--rows N] [FORM ...]

Each form runs in a process of its own. Imports and building the model are left out of the time; compiling is not.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import torch
from torch import nn

FORMS = (
    *("torch", "keras-tensorflow", "keras-jax", "keras-torch", "tensorflow", "jax", "art-tensorflow"),
    *("int8", "int8-dynamic", "onnx", "onnx-qdq", "onnx-qlinear", "onnx-dynamic"),
)


def keras_model(net, shape):
    """Channels last, and ending in a softmax, as Keras models usually do."""
    import keras

    layers = [keras.Input(shape)]
    for part in net:
        if isinstance(part, nn.Conv2d):
            kernel = keras.initializers.Constant(part.weight.detach().permute(2, 3, 1, 0).numpy())
            layers += [
                keras.layers.ZeroPadding2D(part.padding),
                keras.layers.Conv2D(
                    part.out_channels, part.kernel_size, part.stride, kernel_initializer=kernel
                ),
            ]
        elif isinstance(part, nn.Linear):
            kernel = keras.initializers.Constant(part.weight.detach().T.numpy())
            layers.append(keras.layers.Dense(part.out_features, kernel_initializer=kernel))
        elif isinstance(part, nn.Flatten):
            layers += [keras.layers.Permute((3, 1, 2)), keras.layers.Flatten()]
        elif isinstance(part, nn.ReLU | nn.MaxPool2d):
            layers.append(keras.layers.ReLU() if isinstance(part, nn.ReLU) else keras.layers.MaxPool2D())
        else:
            layers.append(
                keras.layers.Normalization(
                    mean=part.mean.ravel().numpy(), variance=part.std.ravel().numpy() ** 2
                )
            )
        if hasattr(part, "bias"):
            layers[-1].bias_initializer = keras.initializers.Constant(part.bias.detach().numpy())
    return keras.Sequential([*layers, keras.layers.Softmax()])


def jax_function(net):
    import jax

    def forward(x):
        for part in net:
            values = [jax.numpy.asarray(each.numpy()) for each in part.state_dict().values()]
            if isinstance(part, nn.Conv2d):
                padding = [(p, p) for p in part.padding]
                x = jax.lax.conv_with_general_padding(x, values[0], part.stride, padding, None, None)
                x = x + values[1][:, None, None]
            elif isinstance(part, nn.Linear):
                x = x @ values[0].T + values[1]
            elif isinstance(part, nn.Flatten):
                x = x.reshape(len(x), -1)
            elif isinstance(part, nn.MaxPool2d):
                x = jax.lax.reduce_window(x, -jax.numpy.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
            else:
                x = (x - values[0]) / values[1] if values else jax.nn.relu(x)
        return x

    return jax.jit(forward)


def quantised(net, x, form):
    from torch.ao import quantization

    if form == "int8-dynamic":
        return quantization.quantize_dynamic(net)
    start = int(hasattr(net[0], "std"))
    model = nn.Sequential(*net[:start], quantization.QuantStub(), *net[start:], quantization.DeQuantStub())
    model.qconfig = quantization.get_default_qconfig("x86")
    model = quantization.prepare(model.eval())
    model(x)
    return quantization.convert(model)


def onnx_file(net, x, form, folder):
    from onnxruntime import quantization

    import claimforge as cf

    plain, path = folder / "float.onnx", folder / "int8.onnx"
    torch.onnx.export(net, x[:2], plain, input_names=["x"], dynamic_axes={"x": {0: "rows"}}, dynamo=False)
    batches = iter([{"x": x.numpy()}])
    reader = type("Reader", (), {"get_next": lambda _: next(batches, None)})()
    if form == "onnx-dynamic":
        quantization.quantize_dynamic(plain, path, weight_type=quantization.QuantType.QUInt8)
    elif form != "onnx":
        layout = quantization.QuantFormat.QDQ if form == "onnx-qdq" else quantization.QuantFormat.QOperator
        quantization.quantize_static(
            plain, path, reader, layout, activation_type=quantization.QuantType.QUInt8, reduce_range=True
        )
    return cf.load_model(plain if form == "onnx" else path)


def build(form, net, x, folder):
    if form == "torch":
        return net, x
    if form == "jax":
        return jax_function(net), x.numpy()
    if form.startswith(("int8", "onnx")):
        return quantised(net, x, form) if form.startswith("int8") else onnx_file(net, x, form, folder), x
    x = x.permute(0, 2, 3, 1).numpy()
    model = keras_model(net, x.shape[1:])
    if form == "art-tensorflow":
        from art.estimators.classification import TensorFlowV2Classifier

        return TensorFlowV2Classifier(model, 10, x.shape[1:], clip_values=(0, 1)), x
    return (lambda batch: model(batch)) if form == "tensorflow" else model, x


def measure(form, options):
    sys.path.insert(0, str(options.reference))
    import nets

    import claimforge as cf

    warnings.simplefilter("ignore")
    x, y = (part[: options.rows] for part in nets.data(options.model.partition("_")[0] + "_test_1000"))
    threat, audit = cf.Threat("linf", nets.INFO[options.model]["eps"], (0, 1)), cf.audit
    with tempfile.TemporaryDirectory() as folder:
        model, x = build(form, nets.load(options.model), x, Path(folder))
    started = time.process_time()
    run = audit(model, x, y.numpy(), threat=threat, effort=options.effort)
    seconds, passes = time.process_time() - started, sum(rung.forward_passes for rung in run.rungs)
    print(
        f"| {form} | {run.result.clean_correct} | {run.result.survivors} | {passes:,} | {seconds:.1f} |",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forms", nargs="*", default=FORMS)
    parser.add_argument("--model", default="mnist_conv_small_nat")
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--effort", default="standard")
    parser.add_argument("--reference", type=Path, default=Path(__file__).parents[2] / "shared" / "reference")
    options = parser.parse_args()
    if len(options.forms) == 1:
        measure(options.forms[0], options)
        sys.exit()
    print("| Form | Correct | Survivors | Passes | Seconds |\n|---|---|---|---|---|", flush=True)
    for form in options.forms:
        backend = form.removeprefix("keras-") if form.startswith("keras-") else "tensorflow"
        settings = [f"--{name}={value}" for name, value in vars(options).items() if name != "forms"]
        subprocess.run(
            [sys.executable, __file__, form, *settings],
            env=os.environ | {"KERAS_BACKEND": backend},
            check=False,
        )
