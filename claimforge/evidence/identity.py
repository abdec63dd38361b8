"""Whether two records are of one model. Resuming, `diff` and `verify` all ask here."""

from typing import NamedTuple

from claimforge.evidence.schema import Behaviour, ModelRecord

Ranges = list[tuple[float, float]]
# Noise of another size: the draws spread this much further on this share of the points. Chance does that about once
# in 30,000 times.
WIDER, MOSTLY = 1.5, 5 / 6


class Identity(NamedTuple):
    difference: str | None
    """The first that was found."""
    alike: tuple[str, ...] = ()
    """What was compared and found the same."""
    behaviour_compared: bool = False

    @property
    def same(self) -> bool:
        return self.difference is None and self.behaviour_compared


def compare_models(old: ModelRecord, new: ModelRecord) -> Identity:
    alike = []
    if old.fingerprint_of == new.fingerprint_of == "weights":
        if old.sha256 != new.sha256:
            return Identity("its weights or layers differ")
        alike.append("the same weights and layers")
    before, after = old.behaviour, new.behaviour
    if not (before and after and before.probes == after.probes):
        return Identity(None, tuple(alike))
    if difference := _difference(before, after):
        return Identity(difference, tuple(alike), True)
    noise = ", within its noise" if before.varies or after.varies else ""
    alike.append(f"the same answers at {len(before.answers)} points away from the data{noise}")
    if before.crossings and after.crossings:
        alike.append(f"the same class boundary on {len(before.crossings)} paths between rows")
    return Identity(None, tuple(alike), True)


def _difference(old: Behaviour, new: Behaviour) -> str | None:
    points = f"{len(old.answers)} points away from the data"
    if count := _apart(old.answers, new.answers):
        return f"it answers differently at {count} of {points}"
    if old.crossings and new.crossings and (count := _apart(old.crossings, new.crossings)):
        return f"its class boundary has moved on {count} of {len(old.crossings)} paths between rows"
    if (
        old.seeded
        and new.seeded
        and old.generator == new.generator
        and (count := _apart(old.seeded, new.seeded))
    ):
        return f"with the same seed, it answers differently at {count} of {points}"
    widths = [(b - a, d - c) for (a, b), (c, d) in zip(old.answers, new.answers, strict=True)]
    wider = max(sum(a > WIDER * b for a, b in widths), sum(b > WIDER * a for a, b in widths))
    if (old.varies or new.varies) and wider >= MOSTLY * len(widths):
        return f"its answers vary by another amount at {wider} of {points}"
    return None


def _apart(old: Ranges, new: Ranges) -> int:
    return sum(b < c or d < a for (a, b), (c, d) in zip(old, new, strict=True))
