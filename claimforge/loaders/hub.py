"""timm and transformers image classifiers, with their own normalisation inside."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from claimforge.adapters.pipelines import Pipeline, TorchPipeline
from claimforge.adapters.sample import Form
from claimforge.errors import InputError, one_line
from claimforge.loaders.vision import needs_vision
from claimforge.threat.declared import Threat

Preprocess = Callable[[Image.Image], Tensor]


def load_hub_model(spec: str) -> "HubModel":
    """From a hub id, perhaps with @revision, or from a folder saved in the same form. No remote code runs."""
    folder = Path(spec).expanduser()
    prefix, _, name = spec.rpartition(":")
    name = f"timm/{name}" if prefix == "timm" and "/" not in name else name
    try:
        if folder.is_dir():
            source = str(folder)
            if not (folder / "config.json").is_file():
                raise InputError(
                    f"{spec} has no config.json, so it is not a saved timm or transformers model"
                )
            if _is_timm(folder / "config.json"):
                return _timm(f"local-dir:{source}", folder.resolve().name)
            return _transformers(source, folder.resolve().name, None)
        repository, _, revision = name.partition("@")
        if name.startswith("timm/") or _is_timm(_download_config(repository, revision or None)):
            return _timm(f"hf-hub:{name}", name)
        return _transformers(repository, name, revision or None)
    except InputError:
        raise
    except Exception as error:
        where = "a folder with a model" if folder.is_dir() else "a file here, nor a hub model"
        raise InputError(f"{spec} is not {where} that can be loaded ({one_line(error)})") from None


def _download_config(repository: str, revision: str | None) -> Path:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise InputError(
            f"{repository} needs its library: pip install transformers, or pip install timm"
        ) from None
    return Path(hf_hub_download(repository, "config.json", revision=revision))


def _is_timm(config: Path) -> bool:
    return "architecture" in json.loads(config.read_bytes())


def _timm(source: str, name: str) -> "HubModel":
    timm = needs_vision("timm", name)
    network = timm.create_model(source, pretrained=True)
    if not network.num_classes:
        raise InputError(f"{name} has no classification head")
    names = network.pretrained_cfg.get("label_names")
    if names is None and (subset := timm.data.infer_imagenet_subset(network)):
        imagenet = timm.data.ImageNetInfo(subset)
        names = [imagenet.index_to_description(i) for i in range(network.num_classes)]
    preprocess = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    return HubModel(network, preprocess, name, "timm model", names if isinstance(names, list) else None)


def _transformers(source: str, name: str, revision: str | None) -> "HubModel":
    transformers = needs_vision("transformers", name)
    options = {"revision": revision, "trust_remote_code": False}
    network, loading = transformers.AutoModelForImageClassification.from_pretrained(
        source, output_loading_info=True, **options
    )
    if missing := sorted(key for key in loading["missing_keys"] if "num_batches_tracked" not in key):
        raise InputError(f"{name} is not a trained image classifier: it has no weights for {missing[0]}")
    processor = transformers.AutoImageProcessor.from_pretrained(source, **options)
    names = [network.config.id2label[i] for i in range(network.config.num_labels)]
    named = names[0] != "LABEL_0"
    return HubModel(
        network, partial(_process, processor), name, "transformers model", names if named else None
    )


def _process(processor: Any, image: Image.Image) -> Tensor:
    return processor(image, return_tensors="pt")["pixel_values"][0]


class HubModel(nn.Module):
    """Takes RGB images, channels first, from 0 to 1."""

    mean: Tensor
    std: Tensor
    order: Tensor

    def __init__(
        self, network: nn.Module, preprocess: Preprocess, name: str, kind: str, class_names: list[str] | None
    ) -> None:
        super().__init__()
        self.network, self.preprocess = network, preprocess
        self.name, self.kind, self.class_names = name, kind, class_names
        for key, value in zip(("order", "mean", "std"), _measured(preprocess, name), strict=True):
            self.register_buffer(key, value)
        self.eval()

    def forward(self, batch: Tensor) -> Tensor:
        if batch.ndim != 4 or batch.shape[1] != 3:
            raise InputError(f"{self.name} takes (3, height, width), not {tuple(batch.shape[1:])}")
        output = self.network(((batch[:, self.order] - self.mean) / self.std).to(self._dtype))
        return getattr(output, "logits", output)

    @property
    def _dtype(self) -> torch.dtype:
        return next(self.network.parameters()).dtype

    def cropped(self, image: Image.Image) -> Tensor:
        """The bytes of an image after the model's own resizing and cropping."""
        pixels = (self.preprocess(image) * self.std.cpu() + self.mean.cpu())[self.order.cpu().argsort()]
        return (pixels * 255).round().clamp(0, 255).byte()

    def check(self, threat: Threat, normalized: bool) -> None:
        if normalized:
            raise InputError(f"{self.name} already has its own normalisation inside: leave out normalize")
        if threat.bounds and (threat.bounds[0].min() < 0 or threat.bounds[1].max() > 1):
            raise InputError(f"{self.name} takes pixels from 0 to 1: use bounds 0,1 and an eps such as 4/255")

    def as_pipeline(self, form: Form) -> Pipeline:
        pipeline = TorchPipeline(self, form)
        pipeline.name, pipeline.kind, pipeline.dtype = self.name, self.kind, self._dtype
        pipeline.class_names = self.class_names
        return pipeline


def _measured(preprocess: Preprocess, name: str) -> tuple[Tensor, Tensor, Tensor]:
    """Channel order, mean and std, from what becomes of plain colours.

    Processors describe their arithmetic in many ways (offsets, a second division, BGR); all of them do it.
    """
    colours = [(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255), (51, 102, 204)]
    images = [preprocess(Image.new("RGB", (64, 64), colour)) for colour in colours]
    black, *primaries, mixed = (
        image[:, image.shape[1] // 2, image.shape[2] // 2].double() for image in images
    )
    slope, order = (torch.stack(primaries) - black).max(0)
    # Rounded, so that the fingerprint does not depend on the last bit of a library's arithmetic.
    mean, std = ((part / slope).round(decimals=6) + 0.0 for part in (-black, torch.ones_like(black)))
    expected = (torch.tensor(colours[-1])[order] / 255 - mean) / std
    if len(black) != 3 or not torch.allclose(mixed, expected, rtol=1e-3, atol=1e-3):
        raise InputError(f"{name} does not take RGB scaled by a mean and std: wrap it in file.py:name")
    return order, mean.float().reshape(3, 1, 1), std.float().reshape(3, 1, 1)
