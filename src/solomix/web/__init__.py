"""Reports that open without a server."""
