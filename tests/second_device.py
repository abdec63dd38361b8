"""A stand-in for an accelerator, so that mixing up devices fails without one.

Its tensors say that they are on the "meta" device, compute on the CPU, and refuse what CUDA's refuse. It notes in
`SEEN` each operation at which the host would wait for a GPU, and each sum that CUDA would add up in any order.
"""

import threading
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = torch.device("meta")
aten = torch.ops.aten
INDEXING = (aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default)
# The host needs their result, or its size.
READS = {
    "_local_scalar_dense",
    "equal",
    "is_nonzero",
    "nonzero",
    "masked_select",
    "bincount",
    "_unique2",
    "unique_dim",
}
SUMS = {"index_add", "scatter_add", "cumsum"}
SEEN = SimpleNamespace()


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
        SEEN.waits.append("tolist")
        return self.inner.tolist()


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.place = torch.device(device)
        return generator

    @property
    def device(self):
        return self.place


def _waits(func, name, args, kwargs):
    there = isinstance(args[0], Remote)
    if name == "_to_copy":
        arrives = torch.device(kwargs.get("device") or args[0].device) == DEVICE
        return there != arrives and not kwargs.get("non_blocking")
    if name == "copy":
        return there != isinstance(args[1], Remote) and not any(args[2:])
    if there and func in INDEXING:
        indices = [index for index in args[1] if index is not None]
        number = len(args) > 2 and getattr(args[2], "from_the_host", not isinstance(args[2], Remote))
        if number and len(indices) == 1 and isinstance(indices[0], Remote) and indices[0].dtype == torch.bool:
            return False  # torch makes it a masked_fill
        return number or any(index.dtype == torch.bool or not isinstance(index, Remote) for index in indices)
    return there and (name in READS or (name == "repeat_interleave" and not kwargs.get("output_size")))


def _in_any_order(name, args):
    """The model's own backward pass is not claimforge's to order."""
    if name not in SUMS or not (isinstance(args[0], Remote) and args[0].is_floating_point()):
        return False
    if torch.are_deterministic_algorithms_enabled() or torch._C._current_graph_task_id() >= 0:
        return False
    if name == "cumsum":
        return args[0].numel() == args[0].shape[args[1]]
    return args[2].shape[args[1] if name == "scatter_add" else 0] > 1


def _run(func, args, kwargs):
    name = func._schema.name.removeprefix("aten::").rstrip("_")
    if args and isinstance(args[0], torch.Tensor):
        SEEN.waits += [name] * _waits(func, name, args, kwargs)
        SEEN.unordered += [name] * _in_any_order(name, args)
    remote = any(isinstance(leaf, Remote) for leaf in tree_leaves((args, kwargs)))
    if remote and not SEEN.has_float64 and kwargs.get("dtype") == torch.float64:
        raise TypeError("this device has no float64")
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
        if value.dtype == torch.float64 and not SEEN.has_float64:
            raise TypeError("this device has no float64")
        return originals[id(value)] if func._schema.is_mutable and id(value) in originals else Remote(value)

    result = tree_map(wrap, func(*args, **kwargs))
    if name in ("scalar_tensor", "lift_fresh"):  # as in `values[index] = 0`
        result.from_the_host = True
    return result


class SecondDevice(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return _run(func, args, kwargs or {})


def install(monkeypatch):
    """Constructors that fill a tensor without dispatching must build it on the CPU first."""

    def on_the_cpu_first(plain):
        def build(data, *args, device=None, **kwargs):
            if isinstance(data, torch.Tensor):
                return plain(data, *args, device=device, **kwargs)
            device = device or (DEVICE if torch.empty(0).device == DEVICE else "cpu")
            return plain(data, *args, device="cpu", **kwargs).to(device)

        return build

    def in_every_thread(thread, run=threading.Thread.run):
        with SecondDevice():
            run(thread)

    vars(SEEN).update(waits=[], unordered=[], has_float64=True, total_memory=16 << 30)
    monkeypatch.setattr(torch, "meta", SimpleNamespace(get_device_properties=lambda _: SEEN), raising=False)

    for name in ("tensor", "as_tensor"):
        monkeypatch.setattr(torch, name, on_the_cpu_first(getattr(torch, name)))
    monkeypatch.setattr(
        Remote,
        "new_tensor",
        lambda self, data: torch.tensor(data, dtype=self.dtype, device=DEVICE),
        raising=False,
    )
    monkeypatch.setattr(torch, "Generator", Generator)
    monkeypatch.setattr(threading.Thread, "run", in_every_thread)
    return SecondDevice()
