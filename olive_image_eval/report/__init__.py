"""Renders a report. `sections.py` says what is shown, and each format's module only adds its markup."""
