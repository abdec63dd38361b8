"""Evidence in, documents out: HTML, PDF, Word, Markdown and LaTeX, through the templates."""

from claimforge.reports.pdf import PdfUnavailable
from claimforge.reports.write import report

__all__ = ["PdfUnavailable", "report"]
