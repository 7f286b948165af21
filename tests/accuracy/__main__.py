"""Runs the labelled set on this machine and in the guests, and prints the score."""
import argparse
import sys
from collections import defaultdict

from . import runs, table
from .evidence import Evidence, Spoiled
from .scenarios import SCENARIOS, build
from .score import TERMS, Judge, Score, ms
from .trials import evaluate, trial


def parse_arguments(places):
    parser = argparse.ArgumentParser(prog="make accuracy ARGS=", description=__doc__)
    parser.add_argument("scenarios", nargs="*", help="parts of their names; by default all")
    parser.add_argument("-k", "--kernel", action="append", choices=places)
    parser.add_argument("-o", "--object", action="append", choices=runs.OBJECTS)
    parser.add_argument("-s", "--seed", type=int, default=1)
    parser.add_argument("-a", "--again", action="store_true",
                        help=f"run nothing: judge what the last run left in {runs.RESULTS}")
    parser.add_argument("-v", "--verbose", action="store_true",
                        help="print each workload's figures beside the reference's")
    parser.add_argument("-t", "--trace", action="store_true", help="print the trace")
    parser.add_argument("-l", "--list", action="store_true", help="print the scenarios' names")
    options = parser.parse_args()
    for part in options.scenarios:
        if not any(part in name for name in SCENARIOS):
            parser.error(f"no scenario's name has {part!r} in it")
    return options


def describe(source, account):
    terms = "  ".join(f"{term} {ms(getattr(account, key))}" for term, key in TERMS.items())
    culprits = ", ".join(f"{party} {ms(ns)}" for party, ns in account.culprits.most_common(4))
    print(f"    {source:>9}: {terms}  [{culprits}]")


def show(evidence, objects, options):
    for event in evidence.events if options.trace else ():
        print(event.time_ns, event.cpu, event.name, *(f"{k}={v}" for k, v in event.fields.items()))
    for tracer in evidence.scene.tracers(objects) if options.verbose else ():
        for interval in evidence.intervals(tracer):
            judge = Judge(evidence, evidence.window(interval), Score())
            print(f"{evidence.directory}, {judge.window[0]} to {judge.window[1]}")
            for row in interval["workloads"]:
                party = judge.party_of(row)
                if party in evidence.scene.labels:
                    print(f"  {party}: {row['verdict']} {row.get('reason', '')}")
                    describe(tracer, judge.account_of(row))
                    describe("reference", judge.truth[party])


def main():
    places = runs.places()
    options = parse_arguments(places)
    scenes = {name: build(plant, options.seed) for name, plant in SCENARIOS.items()
              if not options.scenarios or any(part in name for part in options.scenarios)}
    if options.list:
        print(*scenes, sep="\n")
        return 0
    totals, by_scenario, faults = {}, defaultdict(dict), 0
    for place in options.kernel or runs.usual_places():
        objects = runs.objects_of(places[place], options.object)
        if not objects:
            continue
        if options.again:
            outcomes = {name: evaluate(place, scene, objects) for name, scene in scenes.items()
                        if (runs.RESULTS / place / name / "wall_ahead_ns").exists()}
        else:
            print(f"Running on {place}", file=sys.stderr)
            outcomes = trial(place, places[place], scenes.values(), objects)
        totals[place] = defaultdict(Score)
        for name, outcome in outcomes.items():
            if options.verbose or options.trace:
                show(Evidence(scenes[name], runs.RESULTS / place / name, place != "host"), objects,
                     options)
            if isinstance(outcome, Spoiled):
                print(f"SPOILED {place} {name}: {outcome}")
                faults += 1
                continue
            by_scenario[place][name] = outcome
            outcome["reference"].counts["scenarios"] = 1
            for source, score in outcome.items():
                totals[place][source].add(score)
                for fault in score.faults if source in objects else ():
                    print(f"FAULT {place} {source} {name}: {fault}", flush=True)
                    faults += 1
    print(table.answers(totals), table.against_the_kernel(totals),
          table.largest_errors(by_scenario),
          f"{faults} faults. The raw results are in {runs.RESULTS}.", sep="\n\n")
    return 1 if faults else 0


sys.exit(main())
