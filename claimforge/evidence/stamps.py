"""A checksum inside a file that claimforge wrote, which tells later whether anyone has changed it.

A writer puts BLANK where the format allows a comment, and `stamped` fills it in.
"""

import hashlib
import re

BLANK = "claimforge-unedited-" + "0" * 32
_STAMP = re.compile(rb"claimforge-unedited-[0-9a-f]{32}")


def stamped(content: bytes) -> bytes:
    """Fills in the last stamp: the user's own text, which comes before it, may quote another."""
    *_, last = _STAMP.finditer(content)
    before, after = content[: last.start()], content[last.end() :]
    # git and editors change line endings without anyone having edited the file.
    digest = hashlib.sha256((before + after).replace(b"\r\n", b"\n")).hexdigest()
    return before + (BLANK[:-32] + digest[:32]).encode() + after


def has_stamp(content: bytes) -> bool:
    return bool(_STAMP.search(content))


def unedited(content: bytes) -> bool:
    return has_stamp(content) and stamped(content) == content
