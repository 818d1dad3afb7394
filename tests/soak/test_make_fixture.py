"""Today's format is ready to be released: its fixture can be made, with rows in every table."""

import json
import sys

from harness import ROOT, run
from released import FORMAT


def test_the_fixture_can_be_made(tmp_path):
    run(sys.executable, ROOT / "tests/make_fixture.py", tmp_path)
    assert json.loads((tmp_path / f"format-{FORMAT}.json").read_text())["outputs"]
