"""`make predictions`: scores --what-if against what then happens on this machine."""
import argparse
import shutil
import sys
from collections import defaultdict

from harness import BUILD

from . import sweep

LEAST_RIGHT = 0.9


def main():
    parser = argparse.ArgumentParser(prog="predictions", description=__doc__)
    parser.add_argument("-a", "--again", action="store_true",
                        help="replay the last run's captures, and plant nothing")
    parser.add_argument("-v", "--verbose", action="store_true", help="list each miss")
    options, directory = parser.parse_args(), BUILD / "predictions"
    if not options.again:
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        sweep.measure([each for settings, _ in sweep.series() for each in settings], directory)
    groups = defaultdict(list)
    for before, after in (pair for _, pairs in sweep.series() for pair in pairs):
        prediction = sweep.Prediction(before, after, directory)
        loop = "open" if before.victim.startswith("open") else "closed"
        groups[f"{after.what_if.split('=')[0]} | {loop}"].append(prediction)
        if options.verbose and not (prediction.is_near and prediction.is_held):
            print("far " if not prediction.is_near else "    ", prediction)
    groups["all | "] = sum(groups.values(), [])
    print("| change | loop | predictions | near | in a narrow range |\n|---|---|--:|--:|--:|")
    for name, group in groups.items():
        near = sum(each.is_near for each in group) / len(group)
        held = sum(each.is_held for each in group) / len(group)
        print(f"| {name} | {len(group)} | {near:.0%} | {held:.0%} |")
    return min(near, held) < LEAST_RIGHT


sys.exit(main())
