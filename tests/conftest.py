import os

import pytest

# The tests' models are too small for threads to help, and the thread count moves logits in their last digits.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture
def second_device(monkeypatch):
    """A stand-in for an accelerator; see second_device.py."""
    import second_device

    import claimforge.auditing  # noqa: F401  imported before torch is patched

    with second_device.install(monkeypatch):
        yield second_device.DEVICE
