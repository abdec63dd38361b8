"""Rules on the linting itself."""

from collections.abc import Iterator

from claimforge.linter.language.reading import Reading
from claimforge.linter.rules.rule import Flag, Rule

SUPPRESSED = (
    "<!-- claimforge: ignore CL101 -- the client's wording, discussed below -->\nThe model is robust."
)


def check_unread(reading: Reading) -> Iterator[Flag]:
    return (Flag(span, reason, "warning") for span, reason in reading.document.unread)


BAD_SUPPRESSION = Rule(
    code="CL901",
    name="bad-suppression",
    summary="A suppression comment has no reason, or names no known rule. It suppresses nothing.",
    why="Whoever reads the draft next must be able to tell why the claim was let through.",
    help="Write `claimforge: ignore CODE -- reason`.",
    bad="<!-- claimforge: ignore CL101 -->\nThe model is robust.",
    good=SUPPRESSED,
)
UNUSED_SUPPRESSION = Rule(
    code="CL902",
    name="unused-suppression",
    summary="A suppression comment suppresses nothing. A warning.",
    why="Left in place, it would hide the next claim that is written there.",
    help="Remove the comment.",
    bad="<!-- claimforge: ignore CL101 -- the client's wording -->\nThe model has ten layers.",
    good="The model has ten layers.",
)
UNREAD = Rule(
    code="CL903",
    name="unread-text",
    summary="Part of the draft could not be read. A warning.",
    why="""An `\\input` file is missing, a code block or comment is never closed, or a PDF page has no text. A claim
    there would pass unseen.""",
    help="Generate the missing file, or close the block.",
    bad="<!-- a comment that never ends\n\nThe model has ten layers.",
    good="<!-- a comment that ends -->\n\nThe model has ten layers.",
    check=check_unread,
)
