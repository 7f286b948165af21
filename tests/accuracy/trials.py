"""Runs scenarios until each has been planted as labelled, and scores them."""
import sys

from . import runs
from .evidence import Evidence, Spoiled
from .score import judge

ATTEMPTS = 5


def evaluate(place, scene, objects, judge=judge):
    """Judges the last run of a scene. Returns the Spoiled if it proves nothing."""
    try:
        return judge(Evidence(scene, runs.RESULTS / place / scene.name, place != "host"), objects)
    except Spoiled as spoiled:
        return spoiled


def trial(place, kernel, scenes, objects=None, judge=judge):
    """The outcome of each scene that can run there, by name.

    A busy machine can spoil a run, which is then repeated. A wrong answer is never repeated.
    """
    objects = runs.objects_of(kernel, objects)
    outcomes, pending = {}, [scene for scene in scenes if runs.can_stage(place, scene)]
    for _ in range(ATTEMPTS):
        if not pending:
            break
        runs.stage(place, kernel, pending, objects)
        for scene in pending[:]:
            if (runs.RESULTS / place / f"{scene.name}.needs").exists():
                print(f"{place} has no {scene.needs} for {scene.name}", file=sys.stderr)
                pending.remove(scene)
        outcomes |= {scene.name: evaluate(place, scene, objects, judge) for scene in pending}
        pending = [scene for scene in pending if isinstance(outcomes[scene.name], Spoiled)]
        for scene in pending:
            print(f"{place} {scene.name} was spoiled: {outcomes[scene.name]}", file=sys.stderr)
    return outcomes
