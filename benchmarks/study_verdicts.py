"""Whether sharing measurements costs a study any diagnosis.

python benchmarks/study_verdicts.py [CASE...]

Each case of the self-test that has an attack to run becomes a study of its own bound and twice that. The cell at its
own bound, which takes most from the other, is scored as the self-test scores an audit.
"""

import copy
import sys

import pandas as pd

import claimforge as cf
from claimforge.adapters.state import seeded
from claimforge.gallery import scoring
from claimforge.gallery.base import digits_base


def as_study(case, base):
    with seeded("case", 0):
        setup = case.build(base)
    options, threat, larger = dict(setup.options), setup.threat, copy.copy(setup.threat)
    if options.get("attack") is None:
        return None
    vars(larger)["eps"] = 2 * threat.eps
    if (figure := options.pop("reported", None)) is not None:
        options["reported"] = pd.DataFrame({"eps": [threat.eps], "accuracy": [figure]})
    attacks = {"attack": options.pop("attack")}
    study = cf.study(setup.model, setup.x, setup.y, threats=[threat, larger], attacks=attacks, **options)
    assert cf.verify(study), cf.verify(study).problems
    run = study.run(study.results.models[0], threat.eps, "attack")
    return scoring.Outcome(case, run, setup.best() if setup.best and run.claim else None, 0)


if __name__ == "__main__":
    base, outcomes = digits_base(), []
    for case in scoring.chosen(tuple(sys.argv[1:])):
        try:
            if outcome := as_study(case, base):
                outcomes.append(outcome)
                print(scoring.line(outcome), flush=True)
        except (cf.InputError, AssertionError) as error:
            print(f"FAIL {case.name}: {error}", flush=True)
    print(scoring.tally(outcomes))
