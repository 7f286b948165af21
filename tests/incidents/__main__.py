"""`make incidents`: plants causes among real services, and scores the answers about the front."""
import argparse
import shutil
import sys

from harness import BUILD, kernels

from . import stage
from .cases import INCIDENTS, OTHERS
from .score import Outcome

LEAST_NAMED, LEAST_CURED = 0.95, 0.9


def score(place, cases, options):
    """Prints a table, and returns whether it is good enough."""
    directory = BUILD / "incidents" / place
    cases = [case for case in cases if place == "host" or not case.needs_disk]
    if not options.again:
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        if place == "host":
            stage.on_host(cases, directory)
        else:
            stage.in_guest(next(each for each in kernels() if each.name == place), cases, directory)
    print(f"\n| {place} | p99 in ms: healthy | planted | advised | faults | first sentence | "
          "advice |\n|---|--:|--:|--:|---|---|---|")
    right, cured = {True: [], False: []}, []
    for case in cases:
        outcome = Outcome(case, directory)
        if options.again:
            outcome.replay()
        faults = outcome.faults()
        right[bool(case.causes)].append(not faults)
        cured += [outcome.is_cured] if case.causes else []
        figures = [f"{outcome.p99_ms(phase):.1f}" if case.causes or phase == "client" else ""
                   for phase in ("healthy", "client", "cured")]
        print("", case.name, *figures, "; ".join(faults), outcome.first_sentence, outcome.advice,
              "", sep=" | ", flush=True)
    print(f"\n{place}: {sum(right[True])} of {len(right[True])} causes named, {sum(cured)} ended; "
          f"{sum(right[False])} of {len(right[False])} others right")
    return (sum(right[True]) >= LEAST_NAMED * len(right[True]) and all(right[False])
            and sum(cured) >= LEAST_CURED * len(cured))


def main():
    parser = argparse.ArgumentParser(prog="incidents", description=__doc__)
    parser.add_argument("names", nargs="*", help="only cases with one of these in their name")
    parser.add_argument("-k", "--kernel", action="append",
                        help="host, or a guest from 5.8 on, with cgroup v2 (default: host, 6.12)")
    parser.add_argument("-a", "--again", action="store_true",
                        help="replay the last run's captures, and plant nothing")
    options = parser.parse_args()
    cases = [case for case in INCIDENTS + OTHERS
             if any(name in case.name for name in options.names or [""])]
    if not cases:
        parser.error("no case has such a name")
    return not all([score(place, cases, options) for place in options.kernel or ("host", "6.12")])


sys.exit(main())
