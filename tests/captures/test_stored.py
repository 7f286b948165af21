"""Real captures from each kernel, as regression tests of the reducer and of the format."""
import unittest

from . import stored


class Stored(unittest.TestCase):
    def setUp(self):
        if not stored.names():
            self.skipTest("no capture is stored; `make captures` makes them")

    def test_each_shows_what_was_planted(self):
        for name in stored.names():
            with self.subTest(name):
                stored.check_planted(self, *stored.read(name))

    def test_each_gives_its_stored_answers(self):
        for name in stored.names():
            with self.subTest(name):
                self.assertEqual(stored.answers_of(stored.read(name)[0]),
                                 stored.files_of(name)[2].read_text(),
                                 "if the change is meant, run `make capture-answers`")
