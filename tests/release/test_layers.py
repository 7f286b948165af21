"""The lint of the layers, on a small tree of its own."""
import tempfile
import unittest
from pathlib import Path

import layers

TABLE = "| 2 | `src/high`, `src/beside` | |\n| 1 | `src/low`, `bpf` | |\n"


def faults(**includes):
    """Each folder has an a.h, which includes what its argument says."""
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        texts = {"docs/architecture.md": TABLE, "bpf/a.h": ""}
        for folder in {"high", "beside", "low", *includes}:
            texts[f"src/{folder}/a.h"] = "".join(f'#include "{path}"\n'
                                                 for path in includes.get(folder, []))
        for path, text in texts.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text)
        return list(layers.faults(root))


class Layers(unittest.TestCase):
    def test_includes_of_its_own_folder_and_of_lower_layers_pass(self):
        self.assertEqual(faults(high=["high/a.h", "a.h", "low/a.h", "bpf/a.h"]), [])

    def test_an_include_that_points_up_fails_however_it_is_spelt(self):
        for path in "high/a.h", "src/high/a.h", "../high/a.h":
            self.assertEqual(faults(low=[path]),
                             [f"src/low/a.h:1: {path} is not in a layer below 1"])

    def test_a_cycle_within_a_layer_fails(self):
        self.assertEqual(len(faults(high=["beside/a.h"], beside=["high/a.h"])), 2)

    def test_a_folder_without_a_layer_fails(self):
        self.assertEqual(faults(new=[]),
                         ["src/new/a.h: its folder has no layer in docs/architecture.md"])
