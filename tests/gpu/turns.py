# SPDX-License-Identifier: MIT
"""Times several ways of doing the same work, in turns."""

import statistics
import traceback


def compare(ways, rounds):
    """Each of `ways` is a function that returns the seconds of one sample.

    After a round to warm up, each round starts with the next way. A way that fails
    is reported with its error, and the others go on. A ratio is a way's time over
    pinpool's, so more than 1 means that pinpool is faster.
    """
    names = list(ways)
    times = {name: [] for name in names}
    errors = {}
    for number in range(rounds + 1):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            if name in errors:
                continue
            try:
                times[name].append(ways[name]())
            except Exception as error:
                traceback.print_exc()
                errors[name] = {"error": str(error)}

    results = {}
    for name in names:
        if name not in errors:
            lower, median, upper = statistics.quantiles(times[name][1:], n=4, method="inclusive")
            results[name] = {"seconds": median, "spread": round((upper - lower) / median, 3)}
    if "pinpool" in results:
        for result in results.values():
            result["ratio"] = round(result["seconds"] / results["pinpool"]["seconds"], 3)
    return results | errors
