"""One scheduled run: scan, pull requests, reports and the webhook."""
