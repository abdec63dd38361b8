"""The commented audit.toml that `claimforge init` writes."""

from claimforge.config.keys import GROUPS, REQUIRED, keys_of

OPENING = """\
# Run this with `claimforge audit`. Paths are relative to this file.
# Every key is also a flag (max_queries is --max-queries), and flags win.
# Commented-out keys are optional, and their values are examples."""


def template() -> str:
    lines = [OPENING]
    for group in GROUPS:
        lines += ["", "", f"# ===== {group.__doc__} ====="]
        for name in keys_of(group):
            field = group.model_fields[name]
            optional = name not in (*REQUIRED, "bounds")
            lines += [
                "",
                f"# {field.description}",
                f"{'# ' * optional}{name} = {(field.examples or [''])[0]}",
            ]
    return "\n".join(lines) + "\n"
