"""The same rows from every format, and nothing rescaled in silence."""

import numpy as np
import pandas as pd
import pytest
import torch
from linear_subject import BYTES, X, Y, network
from PIL import Image
from safetensors.numpy import save_file
from sklearn.linear_model import LogisticRegression

import claimforge as cf

TABLE = pd.DataFrame({"age": [31, 47, 25], "income": [1.5, 2.25, 0.5], "label": [0, 1, 0]})
FEATURES = pd.DataFrame({"feature": ["age", "income"], "type": "real", "mutable": True, "min": 0, "max": 99})


def saved(folder, form, x=BYTES):
    path = folder / f"data.{form}"
    if form == "npz":
        np.savez(path, X_test=x, y_test=Y)
    elif form == "safetensors":
        save_file({"images": x, "labels": Y}, path)
    elif form == "pt":
        torch.save((torch.tensor(x), torch.tensor(Y)), path)
    else:
        np.save(path, x)
        np.save(folder / "y.npy", Y)
    return {"spec": path, "labels": folder / "y.npy" if form == "npy" else None}


def folder_of(root, names):
    for row, (image, label) in enumerate(zip(BYTES, Y, strict=True)):
        (root / names[label]).mkdir(exist_ok=True)
        Image.fromarray(image.transpose(1, 2, 0)).save(root / names[label] / f"{row:02}.PNG")
    (root / names[0] / "._00.png").write_text("a file manager's")
    return np.argsort([names[label] for label in Y], kind="stable")


@pytest.mark.parametrize("form", ["npz", "npy", "safetensors", "pt"])
def test_bytes_are_divided_for_bounds_0_to_1_and_that_is_said(tmp_path, form, capsys):
    data = cf.load_data(**saved(tmp_path, form), bounds=(0, 1))
    assert np.array_equal(data.x, X)
    assert np.array_equal(data.y, Y)
    assert "divided by 255" in data.preparation[0]
    assert "divided by 255" in capsys.readouterr().err


def test_other_values_are_left_alone_or_refused(tmp_path):
    for x, bounds in ((BYTES, (0, 255)), (BYTES, None), (BYTES // 128, (0, 1)), (X, (0, 1))):
        data = cf.load_data(**saved(tmp_path, "npz", x), bounds=bounds)
        assert np.array_equal(data.x, x)
        assert not data.preparation
    for x, bounds in ((BYTES, (-1, 1)), (BYTES.astype(int), (0, 1))):
        with pytest.raises(cf.InputError, match="whole numbers"):
            cf.load_data(**saved(tmp_path, "npz", x), bounds=bounds)
    assert np.array_equal(cf.load_data(tmp_path / "data.npz", bounds=(0, 1), divide=255).x, X)


def test_channels_are_moved_only_for_a_model_that_needs_it(tmp_path):
    last = X.transpose(0, 2, 3, 1)
    source, net = saved(tmp_path, "npz", last), network()
    for options in ({"model": net}, {"model": lambda x: net(x)}, {"layout": "channels-first"}):
        data = cf.load_data(**source, **options)
        assert np.array_equal(data.x, X)
        assert "last to first" in data.preparation[0]
    assert np.array_equal(cf.load_data(**source, model=torch.nn.Flatten()).x, last)
    assert isinstance(cf.load_data(**source, model=lambda x: net(x)).x, torch.Tensor)


def test_the_subsample_is_the_one_that_audit_draws(tmp_path):
    data = cf.load_data(**saved(tmp_path, "npy", X), rows=6, seed=3)
    assert np.array_equal(data.x, X[data.positions])
    assert not np.array_equal(
        data.positions, cf.load_data(**saved(tmp_path, "npy"), rows=6, seed=4).positions
    )
    options = {"threat": cf.Threat("linf", 0.2, (0, 1)), "effort": "quick", "seed": 3}
    first, second = cf.audit(network(), data, **options), cf.audit(network(), X, Y, rows=6, **options)
    assert first.evidence.data.sha256 == second.evidence.data.sha256
    assert first.evidence.data.drawn_from == len(X)


@pytest.mark.parametrize(
    ("names", "classes", "numbers"),
    [("abc", None, [0, 1, 2]), ("cab", "CAB", [0, 1, 2]), (["0", "2", "10"], None, [0, 2, 10])],
)
def test_a_folder_for_each_class(tmp_path, names, classes, numbers):
    order = folder_of(tmp_path, names)
    data = cf.load_data(tmp_path, bounds=(0, 1), classes=classes and list(classes), rows=20)
    assert np.array_equal(data.x, X[order][data.positions])
    assert np.array_equal(data.y, np.array(numbers)[Y[order]][data.positions])


def test_images_listed_in_a_table_and_of_several_sizes(tmp_path):
    Image.new("L", (8, 6), 51).save(tmp_path / "grey.png")
    Image.new("RGB", (5, 5), (255, 0, 0)).save(tmp_path / "red.png")
    (labels := tmp_path / "labels.csv").write_text("File;Label\nred.png;4\ngrey.png;2\n")
    with pytest.raises(cf.InputError, match=r"red\.png is 5 × 5 and grey\.png is 6 × 8"):
        cf.load_data(tmp_path, labels=labels)
    data = cf.load_data(tmp_path, labels=labels, size=(4, 5))
    assert data.x.shape == (2, 3, 4, 5)
    assert (data.x[:, :, 0, 0].tolist(), data.y.tolist()) == ([[255, 0, 0], [51, 51, 51]], [4, 2])
    (tmp_path / "red.png").write_text("no")
    with pytest.raises(cf.InputError, match="not a readable image"):
        cf.load_data(tmp_path, labels=labels)


def test_a_dataset_from_a_file_reads_only_the_subsample(tmp_path):
    (tmp_path / "endless.py").write_text(
        "import torch\n"
        "class Rows(torch.utils.data.Dataset):\n"
        "    def __len__(self): return 10**9\n"
        "    def __getitem__(self, i): return torch.tensor([i, 0], dtype=torch.float64), i % 2\n"
    )
    data = cf.load_data(f"{tmp_path}/endless.py:Rows", rows=5)
    assert data.x[:, 0].tolist() == data.positions.tolist()
    assert data.y.tolist() == (data.positions % 2).tolist()


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_tables_columns_follow_the_model_the_features_or_the_user(tmp_path, form):
    path = tmp_path / f"loans.{form}"
    getattr(TABLE.iloc[:, ::-1].rename(columns=str.upper).assign(id=[7, 8, 9]), f"to_{form}")(
        path, index=False
    )
    inputs = TABLE[["age", "income"]]
    estimator = LogisticRegression().fit(inputs, TABLE["label"])
    for options in ({"model": estimator}, {"features": FEATURES}):
        data = cf.load_data(path, **options)
        pd.testing.assert_frame_equal(data.x, inputs)
        assert data.y.tolist() == [0, 1, 0]
    assert np.array_equal(cf.load_data(path, columns=["age", "income"]).x, inputs)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age,label\n31,0\nold,1\n", "line 3: 'age' holds 'old', which is not a number"),
        ("age,label\n31,0\n\n47,\n", "line 4: 'label' is empty"),
        ("age,spam\n31,0\n", "name it with --labels; there is 'spam', 'age'"),
        ("age,class,label\n31,0,1\n", "name it with --labels"),
    ],
)
def test_a_bad_table_names_the_place(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(cf.InputError, match=message):
        cf.load_data(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X}, "holds no labels"),
        ({"x": X, "truth": Y}, "no array 'y'; there is 'x', 'truth'"),
        ({"x": X, "y": Y[:3]}, "24 rows"),
        ({"x": X, "y": Y.astype(object)}, "pickled ones are not read"),
    ],
)
def test_bad_arrays_name_the_cause(tmp_path, arrays, message):
    np.savez(tmp_path / "d.npz", **arrays)
    with pytest.raises(cf.InputError, match=message):
        cf.load_data(tmp_path / "d.npz")


def test_leading_zeros_are_kept_in_codes_and_dropped_from_numbers(tmp_path):
    (path := tmp_path / "t.csv").write_text("age,zip,office,label\n031,02134,10,01\n047,2134,10,02\n")
    features = pd.DataFrame(
        [
            ("age", "int", True, 0, 99, None),
            ("zip", "cat", True, None, None, None),
            ("office", "cat", True, None, None, "07|10"),
        ],
        columns=["feature", "type", "mutable", "min", "max", "categories"],
    )
    data = cf.load_data(path, features=features)
    assert data.x.to_dict("list") == {"age": [31, 47], "zip": ["02134", "2134"], "office": ["10", "10"]}
    assert data.y.tolist() == ["01", "02"]
    assert cf.load_data(path, model=torch.nn.Linear(3, 3)).y.tolist() == [1, 2]
