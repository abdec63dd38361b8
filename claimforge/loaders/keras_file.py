"""A .keras or .h5 file, opened without running code of its own."""

import os
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from packaging.version import Version

from claimforge.errors import InputError, needs, one_line

# Older releases ignore `safe_mode` for some layers, or for .h5 files altogether.
OLDEST_KERAS = "3.16"
IN_PYTHON = "if you trust it, load it in a Python file and name that, as file.py:name"


def load_keras(path: Path) -> Any:
    if path.name.endswith(".weights.h5"):
        raise InputError(
            f"{path.name} holds weights without their network: build it in a Python file and name that"
        )
    if "keras" not in sys.modules and not find_spec("tensorflow"):  # which is Keras's default
        os.environ.setdefault("KERAS_BACKEND", "torch")
    keras = needs("keras", "a Keras file")
    if Version(keras.__version__) < Version(OLDEST_KERAS):
        raise InputError(
            f"Keras {keras.__version__} may run code that is in {path.name}: pip install 'keras>={OLDEST_KERAS}', "
            f"or {IN_PYTHON}"
        )
    try:
        if zipfile.is_zipfile(path):
            with path.open("rb") as file:
                return keras.saving.load_model(file, compile=False, safe_mode=True)
        return keras.saving.load_model(str(path.absolute()), compile=False, safe_mode=True)
    except Exception as error:
        if "safe_mode" in str(error) or "Could not locate" in str(error) or "Unknown layer" in str(error):
            raise InputError(
                f"{path.name} needs code of its own, such as a Lambda or a custom layer: {IN_PYTHON}"
            ) from None
        raise InputError(f"Keras cannot open {path.name} as a whole model ({one_line(error)})") from None
