import html
import re
import shutil

import numpy as np
import pytest
from synthetic import AUDITED, FINDINGS, SOURCES, make_bundle

from claimforge.evidence import schema
from claimforge.evidence.bundle import Bundle
from claimforge.reports import PdfUnavailable, report
from claimforge.reports.pdf import load_weasyprint

HOSTILE = (
    "<script>document.title='x'</script><img src=a.png> \\input{secret} 100% $x_1^2$ & #1 ~ }{ *b* "
    '[l](http://127.0.0.1:9/) ![i](a.png) | {{ 7*7 }} "</style> Müller 模型\n# heading'
)


@pytest.fixture(scope="session")
def bundles():
    return {verdict: make_bundle(verdict, 200) for verdict in ("stands", "overturned", "withheld")}


@pytest.fixture(scope="session")
def small():
    """A study of two models, three bounds and two attacks, one of which is useless."""
    from studied import small_study

    return small_study()


@pytest.fixture(scope="session")
def hostile_text():
    return HOSTILE


@pytest.fixture(scope="session")
def hostile():
    """Markup in every field that a user can name, and a word too long for any line."""
    base = make_bundle("overturned").evidence
    long = "W" * 150
    texts = {"title": HOSTILE, "message": HOSTILE, "remedy": long, "measurements": {HOSTILE: long, long: 1}}
    return make_bundle(
        "overturned",
        model=base.model.model_copy(update={"name": HOSTILE, "class_names": [HOSTILE, long, "c", "d"]}),
        data=base.data.model_copy(update={"name": long}),
        findings=[FINDINGS["overturned"].model_copy(update=texts)] * 2,
        sources=[*SOURCES, AUDITED.model_copy(update={"name": HOSTILE})],
        audited=True,
    )


@pytest.fixture(scope="session")
def tabular():
    """ART claims 94 successes on 100 records, 3 of them valid."""
    base = make_bundle("overturned", 120, shape=(4,))
    features = [
        schema.Feature(name="income", type="real", mutable="yes", min=0, max=100_000),
        schema.Feature(name="age", type="int", mutable="no", min=18, max=90),
        schema.Feature(name="job", type="cat", mutable="yes", min=0, max=1, categories=["clerk", "pilot"]),
        schema.Feature(name="debt", type="real", mutable="up", min=0, max=1),
    ]
    evidence = base.evidence
    claims = {
        "claimed_successes": 94,
        "valid_successes": 3,
        "invalid": {"debt <= income": 60, "age changed": 31},
    }
    changed = {
        "threat": evidence.threat.model_copy(
            update={"features": features, "constraints": ["debt <= income"]}
        ),
        "audited": evidence.audited.model_copy(update=claims),
        "result": evidence.result.model_copy(update={"clean_correct": 100}),
    }
    rows = base.tensors["counterexamples"]["rows"]
    stored = {
        "rows": rows,
        "originals": np.tile([52_000.5, 41, 0, 0.25], (len(rows), 1)),
        "points": np.tile([52_000.75, 41, 1, 0.25], (len(rows), 1)),
    }
    return Bundle(evidence.model_copy(update=changed), base.rows, {"counterexamples": stored})


@pytest.fixture
def render(tmp_path):
    """The text of a report, by suffix."""
    return lambda runs, suffix, **options: report(runs, tmp_path / f"r.{suffix}", **options).read_text(
        "utf-8"
    )


@pytest.fixture
def words(render):
    """What a reader of the HTML report sees."""

    def read(runs, **options):
        body = render(runs, "html", **options).partition("<body>")[2]
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", re.sub("</?code>", "", body))).split())

    return read


@pytest.fixture(scope="session")
def pango():
    try:
        load_weasyprint()
    except PdfUnavailable:
        pytest.skip("needs Pango")


@pytest.fixture(scope="session")
def program():
    return lambda name: shutil.which(name) or pytest.skip(f"needs {name}")
