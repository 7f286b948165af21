"""Judges what a case left: the live answer, its capture and the client's report."""
import json
import re

from harness import run

from .cases import FRONT, HOG

TOP = re.compile(r"/(sbtest-[\d-]+|top)/")


class Outcome:
    def __init__(self, case, directory):
        self.case = case
        self._capture = directory / f"{case.name}.capture"
        self._directory = directory
        self.client = self._report("client")
        self.headline = self._headline((directory / f"{case.name}.answer").read_text())
        self.front, = self._workloads(FRONT) or [{"root_cause": None}]  # it may never have run

    def _report(self, phase):
        text = (self._directory / f"{self.case.name}.{phase}").read_text()
        return json.loads(text.split("\n")[-2])

    def p99_ms(self, phase="client"):
        """The other phases are "healthy", before the cause, and "cured", after the advice."""
        return self._report(phase)["p99_us"] / 1000

    @property
    def is_cured(self):
        return self.p99_ms("cured") <= 2 * self.p99_ms("healthy")

    @property
    def advice(self):
        changes = [re.split(r"[:.] ", each["text"])[0] for each in self.front["advice"][:1]]
        return TOP.sub("", "".join(changes))

    @staticmethod
    def _headline(answer):
        """As one line, without the top cgroup."""
        return TOP.sub("", " ".join(answer.split("\n\n")[1].split()))

    def _workloads(self, *names):
        interval, = run("--replay", self._capture, "--json", *names).json()
        return interval["workloads"]

    def replay(self):
        """Takes the headline from today's binary instead."""
        self.headline = self._headline(run("--replay", self._capture, FRONT).stdout)

    @property
    def first_sentence(self):
        return re.match(r".*?\.(?= |$)", self.headline)[0]

    def _is_first(self, cause):
        root = self.front["root_cause"]
        return (root and root["verdict"] == cause.verdict
                and root["name"].endswith(cause.loser or "")
                and all(re.search(re.escape(name) + r"(?![\w/])", self.first_sentence)
                        for name in (cause.loser or "", cause.named) if name))

    def _accusations(self):
        root = self.front["root_cause"]
        if root and root.get("reason") != "stolen":  # a shared machine's hypervisor does steal
            yield f"the root cause is {root['name']} ({root['verdict']})"
        for row in self._workloads():  # nor may any of the services accuse another
            if row["verdict"] == "neighbors" and not row["name"].endswith(HOG):
                names = row["name"], row["culprits"][0]["name"]
                if all(map(TOP.match, names)):
                    yield " accuses ".join(names)

    def faults(self):
        case, faults = self.case, []
        if self.client["errors"] or not self.client["requests"]:
            faults.append(f"the load failed: {self.client}")
        if not case.causes:
            faults += self._accusations()
        elif not any(map(self._is_first, case.causes)):
            faults.append("the first sentence does not name the cause")
        if case.causes and self.p99_ms("cured") > self.p99_ms():
            faults.append("the advice made it worse")
        if case.causes and (self._directory / f"{case.name}.refusals").read_text():
            faults.append("the advice was refused")
        said = [cause.named for cause in case.causes] + [case.ending]
        return faults + [f"it does not say '{words}'" for words in said
                         if words not in self.headline]
