import json
from pathlib import Path

from isolation import run_isolated


def test_only_the_viewer_s_own_page_gets_in_from_the_first_moment():
    found = json.loads(run_isolated(Path(__file__).with_name("visit_viewer.py")).splitlines()[0])
    assert found.pop("embedding") == "frame-ancestors 'none'"
    assert len(found) == 13 and found["while it starts"] == 403
    assert {name: status for name, status in found.items() if status != 403} == {
        "its own page": 101,
        "through ssh -L": 101,
        "through ssh -L on IPv6": 101,
        "loading the page": 200,
    }
