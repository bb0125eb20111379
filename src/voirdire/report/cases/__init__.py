"""Every case behind a report's findings: found in its table, written as CSV and packed for the page."""
