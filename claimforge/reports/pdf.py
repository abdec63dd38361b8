"""HTML to PDF, with the evidence attached and nothing fetched."""

import contextlib
import io
from datetime import datetime
from types import ModuleType

from claimforge.errors import InputError
from claimforge.evidence.stamps import BLANK


class PdfUnavailable(InputError):
    """This machine lacks a system library that PDF needs. The other formats still work."""


def load_weasyprint() -> ModuleType:
    try:
        # Without Pango, WeasyPrint prints a banner of its own before it raises.
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            import weasyprint
    except (ImportError, OSError) as error:
        raise PdfUnavailable(
            "PDF needs WeasyPrint and the Pango library, which could not be loaded. Install Pango with "
            "`apt install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0` (Debian, Ubuntu), "
            "`brew install pango` (macOS) or `conda install -c conda-forge pango`"
        ) from error
    return weasyprint


def to_pdf(html: str, attachments: dict[str, bytes], created: datetime) -> bytes:
    weasyprint = load_weasyprint()
    fetcher = weasyprint.urls.URLFetcher(allowed_protocols={"data"}, fail_on_errors=True)
    files = [
        weasyprint.Attachment(
            file_obj=io.BytesIO(content),
            name=name,
            description="The evidence behind this report",
            created=created,
            modified=created,
            relationship="Source",
        )
        for name, content in attachments.items()
    ]
    try:
        page = weasyprint.HTML(string=html, url_fetcher=fetcher)
        return page.write_pdf(pdf_variant="pdf/a-3a", attachments=files, pdf_identifier=BLANK.encode())
    except weasyprint.urls.FatalURLFetchingError as error:
        raise InputError(f"a report loads nothing from outside; use a data: URL instead ({error})") from None


def made_by(content: bytes, creator: str) -> bool:
    """Whether WeasyPrint wrote it for `creator`, and no other program has saved it since."""
    import pypdfium2

    try:
        with pypdfium2.PdfDocument(content) as document:
            said = document.get_metadata_dict()
    except pypdfium2.PdfiumError:
        return False
    saved_once = content.count(b"%%EOF") == 1 and said["Producer"].startswith("WeasyPrint")
    return saved_once and said["Creator"] == creator
