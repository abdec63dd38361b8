"""Whether the parts of a bundle, or of a study, contradict each other."""

from collections.abc import Iterator

from claimforge.archive.decoding import cell_files
from claimforge.archive.problems import Problem
from claimforge.errors import InputError, one_line
from claimforge.evidence import layout
from claimforge.evidence.bundle import Bundle
from claimforge.evidence.stores import Damaged
from claimforge.evidence.study import StudyBundle


def inconsistencies(bundle: Bundle | StudyBundle) -> list[Problem]:
    """Where the parts of a bundle contradict each other."""
    if isinstance(bundle, Bundle):
        return guarded(layout.EVIDENCE, _contradictions(bundle))
    from claimforge.archive.study_checks import check_table

    problems = [
        Problem(cell_files(number, record).get(problem.file, problem.file), problem.message)
        for number, (record, cell) in enumerate(bundle.cells)
        for problem in inconsistencies(cell)
    ]
    return problems or guarded(layout.STUDY, check_table(bundle))


def _contradictions(bundle: Bundle) -> Iterator[Problem]:
    from claimforge.archive import arithmetic, points

    evidence, rows = bundle.evidence, bundle.rows
    points.check_shapes(evidence, bundle.tensors)
    yield from (faults := list(arithmetic.check_rows(evidence, rows)))
    if not faults:
        yield from arithmetic.check_conclusions(evidence, rows)
        yield from points.check_points(evidence, rows, bundle.tensors, bundle.redacted)


def guarded(file: str, checks: Iterator[Problem]) -> list[Problem]:
    problems = []
    try:
        for problem in checks:
            problems.append(problem)
    except Damaged as error:
        problems.append(Problem(error.file, error.problem))
    except InputError as error:
        problems.append(Problem(file, str(error)))
    except (ArithmeticError, LookupError, ValueError) as error:
        # Values of the right types that no audit writes, such as bounds that do not fit the inputs.
        problems.append(Problem(file, f"has values that do not fit together ({one_line(error)})"))
    return problems


def require_consistent(bundle: Bundle | StudyBundle) -> None:
    """A number that was edited on disk must not come out in print, even with its checksum put right."""
    if problems := inconsistencies(bundle):
        raise InputError(f"{bundle.path} fails verification: {problems[0]}")
