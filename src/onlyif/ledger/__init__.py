"""What happened in a conversation or job, read from Temporal's history with no worker and no application."""

from onlyif.ledger.auditing import Audit, AuditedEffect, audit
from onlyif.ledger.history import follow, read
from onlyif.ledger.migration import migrate
from onlyif.ledger.privacy import erase, export
from onlyif.ledger.records import Entry, Ledger, Total, Turn, total_of
from onlyif.ledger.reporting import Report, report
from onlyif.ledger.rows import Page, Row, ledgers, listing, page
from onlyif.ledger.totals import Costs, costs

__all__ = [
    "Audit",
    "AuditedEffect",
    "Costs",
    "Entry",
    "Ledger",
    "Page",
    "Report",
    "Row",
    "Total",
    "Turn",
    "audit",
    "costs",
    "erase",
    "export",
    "follow",
    "ledgers",
    "listing",
    "migrate",
    "page",
    "read",
    "report",
    "total_of",
]
