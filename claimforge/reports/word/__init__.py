"""The HTML report as a Word document, with real headings, lists and tables that an auditor can edit."""

from claimforge.reports.word.document import to_word

__all__ = ["to_word"]
