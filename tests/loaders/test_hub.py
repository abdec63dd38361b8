"""Hub models take pixels from 0 to 1, and answer as they do behind their own preprocessing."""

import json

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import save_file

import claimforge as cf
from claimforge.loaders.vision import needs_vision

timm, transformers = (needs_vision(name, "these tests") for name in ("timm", "transformers"))
PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (50, 70, 3), dtype=np.uint8))
STATISTICS = {"image_mean": [0.2, 0.4, 0.6], "image_std": [0.3, 0.2, 0.1]}


def tiny_resnet(head=transformers.ResNetForImageClassification):
    torch.manual_seed(0)
    names = {0: "zebra", 1: "ant, emmet"}
    return head(
        transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], id2label=names)
    ).eval()


def saved(folder, network, processor):
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def answer(model):
    return model(model.cropped(PHOTO)[None] / 255)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("ConvNextImageProcessor", {"size": {"shortest_edge": 32}, **STATISTICS}),
        ("MobileViTImageProcessor", {"size": {"shortest_edge": 36}, "crop_size": 32}),  # BGR, and no mean
        (
            "EfficientNetImageProcessor",
            {"size": {"height": 32, "width": 32}, "include_top": True, **STATISTICS},
        ),
    ],
)
def test_each_kind_of_transformers_processor_is_matched(tmp_path, kind, settings):
    network, processor = tiny_resnet(), getattr(transformers, kind)(**settings)
    expected = network(**processor(PHOTO, return_tensors="pt")).logits
    torch.testing.assert_close(
        answer(cf.load_model(saved(tmp_path, network, processor))), expected, atol=1e-4, rtol=1e-3
    )


def test_folders_are_matched_to_the_models_class_names_and_cropped_its_way(tmp_path):
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 32})
    model = cf.load_model(saved(tmp_path / "model", tiny_resnet(), processor))
    for name in ("Ant", "zebra"):
        (tmp_path / "photos" / name).mkdir(parents=True)
        PHOTO.save(tmp_path / "photos" / name / "1.png")
    data = cf.load_data(tmp_path / "photos", model=model, bounds=(0, 1))
    assert (data.x.shape, data.y.tolist()) == ((2, 3, 32, 32), [1, 0])
    for message, options in {
        "bounds 0,1": {"threat": cf.Threat("linf", 4, (0, 255))},
        "leave out normalize": {"threat": cf.Threat("linf", 0.1, (0, 1)), "normalize": (0.5, 0.5)},
    }.items():
        with pytest.raises(cf.InputError, match=message):
            cf.audit(model, data, **options)


def test_a_backbone_without_a_head_is_refused(tmp_path):
    folder = saved(tmp_path, tiny_resnet(transformers.ResNetModel), transformers.ConvNextImageProcessor())
    with pytest.raises(cf.InputError, match="not a trained image classifier"):
        cf.load_model(folder)


def test_a_timm_folder(tmp_path):
    network = timm.create_model("test_resnet", num_classes=3).eval()
    settings = {"input_size": [3, 32, 32], "mean": [0.2, 0.4, 0.6], "std": [0.3, 0.2, 0.1], "num_classes": 3}
    config = {"architecture": "test_resnet", "num_classes": 3, "pretrained_cfg": settings}
    (tmp_path / "config.json").write_text(json.dumps(config))
    save_file(network.state_dict(), tmp_path / "model.safetensors")
    x = torch.rand(2, 3, 32, 32)
    mean, std = (torch.tensor(settings[key]).reshape(3, 1, 1) for key in ("mean", "std"))
    torch.testing.assert_close(cf.load_model(tmp_path)(x), network((x - mean) / std))


def test_a_model_from_the_hub():
    name = "timm/resnet18.a1_in1k"
    try:
        hf_hub_download(name, "model.safetensors")
    except Exception as error:
        pytest.skip(f"the hub cannot be reached ({type(error).__name__})")
    model = cf.load_model(name)
    assert model.mean.ravel().tolist() == pytest.approx([0.485, 0.456, 0.406])
    assert model.class_names[0] == "tench, Tinca tinca"
    torch.testing.assert_close(
        answer(model), model.network(model.preprocess(PHOTO)[None]), atol=1e-3, rtol=1e-3
    )
