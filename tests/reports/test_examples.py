"""Pictures of inputs, and leaving them out."""

import base64
import io

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits
from synthetic import make_bundle

from claimforge.reports import curves, examples


def pixels(uri):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))))


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((1, 8, 8), (160, 160)),
        ((3, 8, 16), (80, 160, 3)),
        ((8, 16, 3), (80, 160, 3)),
        ((8, 4), (160, 80)),
        ((6, 8, 8), (160, 160)),
        ((3, 200, 400), (80, 160, 3)),
        ((100,), (200, 600, 3)),
        ((1, 24), (200, 600, 3)),
        ((6, 128), (300, 600, 3)),
        ((128, 6), (300, 600, 3)),
        ((2, 2, 4, 4), (160, 160)),
    ],
)
def test_any_layout_becomes_an_upright_picture(shape, expected):
    bundle = make_bundle(rows=12, shape=shape)
    shown = examples.counterexamples(bundle.evidence, bundle.rows, bundle.tensors)
    assert pixels(shown[0].pictures[0]).shape == expected


def test_a_vector_is_a_signal_unless_it_is_a_short_record_or_a_flattened_image():
    generator = np.random.default_rng(0)
    for length in (24, 64, 140):
        assert curves.are_signals(generator.normal(size=(20, length)).cumsum(1))
    assert not curves.are_signals(generator.normal(size=(20, 24)))
    assert not curves.are_signals(load_digits().data[:20])


def test_a_curve_is_high_where_its_signal_is():
    signal = np.array([[0.0, 0, 1, 0, 0]])
    ink = curves.draw([(signal, (0, 0, 0))], signal)[..., 0] < 0.5
    assert ink[:10, 290:310].any() and not ink[:100, :140].any() and ink[-10:, :140].any()


def test_a_panel_shows_the_row_that_it_names(bundles):
    bundle = bundles["overturned"]
    stored = bundle.tensors["counterexamples"]
    for example in examples.counterexamples(bundle.evidence, bundle.rows, bundle.tensors):
        row = bundle.rows.iloc[example.row]
        place = stored["rows"].tolist().index(example.row)
        assert row["outcome"] == "broken"
        assert "audited" not in row["broken_by"]
        assert example.after == f"class {row['adversarial_class']}"
        for picture, array in ((example.pictures[0], "originals"), (example.pictures[2], "points")):
            assert np.abs(pixels(picture)[::20, ::20] - 255 * stored[array][place, 0]).max() <= 0.501


def test_redaction_leaves_out_every_input(bundles, tabular, render):
    assert "image/png" in render(bundles["overturned"], "html")
    assert "image/png" not in render(bundles["overturned"], "html", redact=True)
    assert "52,000" in render(tabular, "html")
    assert "52,000" not in render(tabular, "html", redact=True)


def test_a_bundle_without_inputs_lists_its_broken_rows(words):
    assert "The bundle holds no inputs to show. Verified counterexamples The 10 with" in words(
        make_bundle(store_inputs=False)
    )
