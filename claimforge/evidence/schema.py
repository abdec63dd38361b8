"""evidence.json, as types. `None` always means undefined or not measured, never zero."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

FORMAT = 2

Verdict = Literal["stands", "overturned", "withheld"]
VERDICTS: tuple[Verdict, ...] = ("withheld", "overturned", "stands")  # worst first
Severity = Literal["error", "warning", "note"]
Status = Literal["passed", "failed", "not run", "crashed"]
NormName = Literal["linf", "l2", "l1", "l0", "patch"]
Access = Literal["gradients", "scores", "labels"]
Kind = Literal[
    "input-space",
    "budget",
    "mismatch",
    "labels",
    "gradient",
    "output",
    "randomness",
    "effort",
    "constraints",
    "aggregation",
    "crash",
]
Measurements = dict[str, JsonValue]


def since(format: int, default: Any) -> Any:
    """A field that a later format added. A bundle of an earlier format may not have it, and reads as `default`."""
    return Field(default, json_schema_extra={"since": format})


class Record(BaseModel):
    """Immutable, strict about unknown fields, and readable by attribute or by key."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    def __getitem__(self, name: str) -> Any:
        if name not in type(self).model_fields:
            raise KeyError(name)
        return getattr(self, name)


class Finding(Record):
    """One thing that the audit noticed about the evaluation."""

    code: str
    kind: Kind
    severity: Severity
    title: str
    message: str
    """The cause in plain words, with the measured numbers."""
    remedy: str
    rung: str
    withholds: bool = False
    """True when no number means anything until this is fixed."""
    measurements: Measurements = Field(default_factory=dict)
    follows: str | None = since(2, None)
    """For a note that is only a consequence of an error: that error's code."""


class Rung(Record):
    """One check of the ladder."""

    name: str
    status: Status
    summary: str
    """What was measured, in a sentence or two; or why the rung did not run."""
    measurements: Measurements = Field(default_factory=dict)
    seconds: float
    forward_passes: int
    """Rows that claimforge sent through the model, with or without a gradient."""
    gradient_passes: int


class Source(Record):
    """An instrument that proposed points to the judge."""

    id: str
    """As in the row table. The audited evaluation is "audited"."""
    name: str
    access: Access
    role: Literal["search", "audited", "baseline", "pooled"]
    """In a study, "pooled" marks points from its attacks or its other models."""
    fired: bool | None
    """Whether it was shown to find counterexamples where they exist. None: untested."""


class Feature(Record):
    """One column of a table."""

    name: str
    type: str
    mutable: Literal["yes", "no", "up", "down"]
    min: float
    max: float
    group: str | None = None
    """The one-hot group that it belongs to."""
    categories: list[str] | None = None
    """For a category, the value that each stored code 0, 1, ... stands for."""


class MaskRecord(Record):
    """Which values may change. The mask itself is stored beside the counterexamples."""

    per_row: bool
    values: int
    """In one input."""
    least_free: int
    most_free: int
    sha256: str
    """Of the mask as one byte for each value, row after row."""


class ThreatRecord(Record):
    """What the attacker may do."""

    norm: NormName
    eps: float
    limit: float
    """The largest distance that counts: eps, plus rounding slack where values lie on a grid."""
    low: list[float | None]
    """The box, flattened. None: no limit."""
    high: list[float | None]
    bounds_shape: list[int]
    """The shape of `low` and `high`, which broadcasts against one input."""
    grid: float | None = None
    targeted: bool = False
    target: int | None = None
    """The target class, when all rows share it."""
    access: Access = "gradients"
    features: list[Feature] | None = None
    """For tables. Distance is then measured with each feature divided by its max - min."""
    constraints: list[str] = Field(default_factory=list)
    reject: int | None = since(2, None)
    """The class that means "no answer"; -1 for a model that says so with the label -1."""
    top_k: int = since(2, 1)
    """The model is right while the label is among this many best classes."""
    mask: MaskRecord | None = since(2, None)


class Behaviour(Record):
    """How a model answered at points away from the data, built from a few rows. Each range is (least, most)."""

    probes: str
    """The start of the points' SHA-256. Records of different points cannot be compared."""
    answers: list[tuple[float, float]]
    """At each point, a sum of the scores with weights that only a holder of those rows can derive."""
    crossings: list[tuple[float, float]] | None
    """For labels and coarse scores: the share of the way between two of the rows at which the class changes."""
    varies: bool
    """The answers changed from one call, or one batch, to the next. The ranges then cover several draws."""
    generator: str | None
    """Where seeding made those draws repeatable: what drew them."""
    seeded: list[tuple[float, float]] | None
    """With `generator`: the answers of one seeded draw."""


class ModelRecord(Record):
    """The pipeline as served."""

    name: str
    kind: str
    """For example "torch module" or "function"."""
    sha256: str
    """Of the weights and structure where they can be read, else of the answers on some clean rows and `behaviour`."""
    fingerprint_of: Literal["weights", "answers"]
    wrapper_sha256: str
    """Of what surrounds the model: normalisation, domain and output rule."""
    classes: int
    class_names: list[str] | None = None
    output: Literal["logits", "probabilities", "one logit", "one probability", "labels"]
    dtype: str
    mean: list[float] | None = None
    """With `std`: the normalisation that claimforge applied before the model."""
    std: list[float] | None = None
    normalization_shape: list[int] | None = None
    """The shape of `mean` and `std`, which broadcasts against one input."""
    takes: Literal["array", "tensor", "frame"] = "array"
    """The type of batch that the model was given."""
    output_key: str | int | None = None
    """Where the scores are, when the model returns several things."""
    batch_dependent: bool = False
    """True when every row was judged in a batch of its own."""
    randomized: bool = False
    """True when every answer is the majority of up to 101 fresh draws."""
    behaviour: Behaviour | None = since(2, None)


class Column(Record):
    """One column of a DataFrame, with what it takes to build it again from stored numbers."""

    name: str | int
    dtype: str
    values: list[JsonValue] | None = None
    """For a category, the cell that each stored code 0, 1, ... stands for."""
    levels: list[JsonValue] | None = None
    """The categories of a categorical dtype."""


class DataRecord(Record):
    """The sample."""

    name: str | None
    sha256: str
    rows: int
    shape: list[int]
    """Of one input."""
    dtype: str
    preparation: list[str] = Field(default_factory=list)
    """What was done to the file's values before the audit, such as dividing bytes by 255."""
    drawn_from: int | None = None
    """For a seeded random subsample, the size of the whole."""
    columns: list[Column] | None = None
    """When the data was a DataFrame."""
    missing: int = since(2, 0)
    """How many values are missing. An attacker can neither fill one in nor remove another."""
    cells_sha256: str | None = since(2, None)
    """Where a column has named categories: of the inputs with those names in place of their codes."""


class Audited(Record):
    """The evaluation under audit: what it claimed, and how much of that was valid."""

    name: str
    form: Literal["art", "function", "saved", "number"]
    kind: Literal["bounded", "minimum-norm"] = "bounded"
    settings: Measurements = Field(default_factory=dict)
    reported: float | None = None
    """The accuracy under attack that the user was about to publish, from 0 to 1."""
    completed: bool = False
    """Whether there was output to judge. The fields below are None without it."""
    accuracy: float | None = None
    """The share of evaluated rows on which that output, valid or not, fails to fool the served model."""
    claimed_successes: int | None = None
    """Clean-correct rows whose returned point reached the goal, valid or not."""
    valid_successes: int | None = None
    invalid: dict[str, int] = Field(default_factory=dict)
    """Returned points that the threat does not allow, by reason."""
    unmoved: int | None = None
    mean_distance: float | None = None
    """Over the valid successes; undefined without any."""


class EffortCurve(Record):
    """Successes as one instrument's effort grows."""

    source: str
    unit: str
    rows: int
    """How many rows were attacked."""
    points: list[tuple[float, int]]
    """(effort, successes)."""
    reported_at: float | None = None
    """The effort at which the audited evaluation was run."""


class MethodComparison(Record):
    """A method without gradients against the gradient search, on the same rows at the same bound."""

    source: str
    rows: int
    both: int
    only_this: int
    only_gradient: int


class Probe(Record):
    """The gradient against finite differences at one scale."""

    path: str
    """Which backward pass: "exact", or the name of a repair."""
    scale: float
    """The probe's length as a share of eps."""
    agreement: float | None
    """The median of measured change over predicted change. 1: the gradient describes the model."""


class Settings(Record):
    effort: Literal["quick", "standard", "thorough"]
    seed: int
    device: str
    batch_size: int
    precision: str
    """Of the search's proposals. The judge always uses the model's own."""
    cohort: int
    max_queries: int | None = None
    store_inputs: bool = True
    attack_space: Literal["raw", "normalized"] = "raw"


class Environment(Record):
    versions: dict[str, str]
    hardware: str


class Observations(Record):
    """What the audit saw."""

    findings: list[Finding]
    """Errors first, root cause leading."""
    audited: Audited | None
    rungs: list[Rung]
    sources: list[Source]
    still_climbing: bool = False
    """More effort was still breaking rows when the search reached its cap."""
    effort_curves: list[EffortCurve] = Field(default_factory=list)
    duels: list[MethodComparison] = Field(default_factory=list)
    probes: list[Probe] = Field(default_factory=list)
    threat: ThreatRecord
    model: ModelRecord
    data: DataRecord
    settings: Settings
    environment: Environment
    created: str
    """ISO 8601, in UTC."""
    seconds: float


class Result(Record):
    """clean_correct = survivors + borderline + broken."""

    examples: int
    """Evaluated rows: the denominator."""
    excluded: int
    clean_correct: int
    survivors: int
    borderline: int
    broken: int
    interval: tuple[float, float] | None
    """Clopper-Pearson, 95%, two-sided, for survivors / examples."""
    attacks: dict[str, int]
    """Rows broken within eps, by source. Later sources mostly see only what earlier ones left."""
    mean_distance: float | None
    """Over the broken rows; undefined without any."""
    rejected: int = since(2, 0)
    """Evaluated rows that the model rejected before any attack. They are not correct."""
    proved: int = since(2, 0)
    """Survivors for which an exact solver proved that no counterexample exists."""
    timed_out: int = since(2, 0)
    """Survivors on which that solver's time ran out."""


class Effort(Record):
    """What each surviving row really got, or each attacked row when none survived."""

    unit: Literal["gradient steps", "queries"]
    least: int
    median: int
    most: int
    still_climbing: bool


class Scope(Record):
    """The six parts of a claim."""

    attack: str
    effort: Effort
    bound: float
    norm: NormName
    sample: str
    wrapper: str


class BudgetPoint(Record):
    eps: float
    survivors: int
    rows: int
    interval: tuple[float, float]


class Conclusions(Record):
    """What follows from the observations and the row table. Anyone can derive it again."""

    format: int
    verdict: Verdict
    claim: str | None
    result: Result
    scope: Scope
    budget_curve: list[BudgetPoint]


class Evidence(Observations, Conclusions):
    """The whole of evidence.json."""
