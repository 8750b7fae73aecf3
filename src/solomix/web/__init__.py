"""Reports that open without a server."""

REPORT_FILE = "report.html"
