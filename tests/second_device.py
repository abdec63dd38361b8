"""A stand-in for an accelerator, so that mixing up devices fails without one.

Its tensors say that they are on the "meta" device, compute on the CPU, and refuse what CUDA's refuse.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = torch.device("meta")
aten = torch.ops.aten
INDEXING = (aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default)


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        tensor = cls._make_wrapper_subclass(
            cls, inner.shape, inner.stride(), inner.storage_offset(), dtype=inner.dtype, device=DEVICE
        )
        tensor.inner = inner
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return _run(func, args, kwargs or {})

    def tolist(self):
        return self.inner.tolist()


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.place = torch.device(device)
        return generator

    @property
    def device(self):
        return self.place


def _run(func, args, kwargs):
    remote = any(isinstance(leaf, Remote) for leaf in tree_leaves((args, kwargs)))
    # Only single numbers, copies and indices may cross over, and indices only toward the device.
    checked = (args[0], *args[2:]) if func in INDEXING and isinstance(args[0], Remote) else args
    local = [
        t
        for t in tree_leaves(checked)
        if isinstance(t, torch.Tensor) and not isinstance(t, Remote) and t.ndim
    ]
    if remote and local and func is not aten.copy_.default:
        raise RuntimeError(f"{func}: expected all tensors to be on the same device")
    if func is aten.copy_.default:
        remote = isinstance(args[0], Remote)
    if kwargs.get("device") is not None:
        remote, kwargs = torch.device(kwargs["device"]) == DEVICE, kwargs | {"device": torch.device("cpu")}
    originals = {id(t.inner): t for t in tree_leaves(args) if isinstance(t, Remote)}
    args, kwargs = tree_map(lambda t: t.inner if isinstance(t, Remote) else t, (args, kwargs))

    def wrap(value):
        if not (remote and isinstance(value, torch.Tensor)):
            return value
        return originals[id(value)] if func._schema.is_mutable and id(value) in originals else Remote(value)

    return tree_map(wrap, func(*args, **kwargs))


class SecondDevice(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return _run(func, args, kwargs or {})


def install(monkeypatch):
    """Constructors that fill a tensor without dispatching must build it on the CPU first."""

    def on_the_cpu_first(plain):
        return lambda data, *args, device=None, **kwargs: plain(data, *args, **kwargs).to(device)

    for name in ("tensor", "as_tensor"):
        monkeypatch.setattr(torch, name, on_the_cpu_first(getattr(torch, name)))
    monkeypatch.setattr(
        Remote,
        "new_tensor",
        lambda self, data: torch.tensor(data, dtype=self.dtype, device=DEVICE),
        raising=False,
    )
    monkeypatch.setattr(torch, "Generator", Generator)
    return SecondDevice()
