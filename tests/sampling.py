"""Chooses the cases that CI runs of a test that is marked `sample(count)`.

The others become `long`. The choice follows COWL_SEED, so each commit tries other cases.
"""

import os
import random
from collections import defaultdict
from itertools import combinations

import pytest


def choose(cases, count, chance):
    """Each next case has the most values that are not yet covered, and then the most new pairs."""
    waiting, chosen, covered = chance.sample(cases, len(cases)), [], set()

    def features(case, size):
        values = sorted((name, repr(value)) for name, value in case.callspec.params.items())
        return set(combinations(values, size))

    while waiting and len(chosen) < count:
        best = max(waiting, key=lambda case: [len(features(case, n) - covered) for n in (1, 2)])
        covered |= features(best, 1) | features(best, 2)
        waiting.remove(best)
        chosen.append(best)
    return chosen


def leave_the_rest_for_long_runs(tests):
    by_function = defaultdict(list)
    for test in tests:
        if test.get_closest_marker("sample") and not test.get_closest_marker("long"):
            by_function[test.nodeid.partition("[")[0]].append(test)
    for name, cases in by_function.items():
        [count] = cases[0].get_closest_marker("sample").args
        chosen = choose(cases, count, random.Random(name + os.environ.get("COWL_SEED", "")))
        for case in cases:
            if case not in chosen:
                case.add_marker(pytest.mark.long)
