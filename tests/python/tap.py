# SPDX-License-Identifier: MIT
"""A pytest plug-in that ends the report with TAP."""

results = {}


def pytest_runtest_logreport(report):
    if report.failed:
        results[report.nodeid] = "not ok - {}"
    elif report.skipped:
        results.setdefault(report.nodeid, "ok - {} # SKIP " + report.longrepr[2])
    elif report.when == "call":
        results[report.nodeid] = "ok - {}"


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"1..{len(results)}")
    for name, verdict in results.items():
        terminalreporter.write_line(verdict.replace("{}", name, 1))
