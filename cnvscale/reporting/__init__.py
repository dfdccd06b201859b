"""The HTML report, exports and run-to-run changes. All of them read only committed tables."""
