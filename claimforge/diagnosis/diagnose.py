"""Runs every diagnosis on the measurements, and has the result blamed."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from claimforge.diagnosis.blame import blame
from claimforge.diagnosis.catalogue import CATALOGUE
from claimforge.diagnosis.families.counting import miscount_harm
from claimforge.diagnosis.families.weakness import weak_harm
from claimforge.diagnosis.symptom import Symptom
from claimforge.evidence.schema import Finding
from claimforge.measures import arguments_for


def diagnose(known: Mapping[str, Any]) -> list[Finding]:
    """`known` holds each rung's measurement under its name, with `threat`, `audited` and `ladder`."""

    def find(name: str) -> Any:
        code = name.replace("_", "-")
        return symptom(code) if code in CATALOGUE else known.get(name)

    def call(function: Any) -> list[Any]:
        arguments = arguments_for(function, find)
        return [] if arguments is None else list(function(**arguments))

    @cache
    def symptom(code: str) -> Symptom | None:
        found: Symptom | None = max(
            call(CATALOGUE[code].function), key=lambda each: each.certainty, default=None
        )
        excused = CATALOGUE[code].white_box and known["audited"] and known["threat"].access != "gradients"
        return found._replace(ruled_out=True) if found and excused else found

    symptoms = {entry: found for code, entry in CATALOGUE.items() if (found := symptom(code))}
    return blame(symptoms, [*call(miscount_harm), *call(weak_harm)])
