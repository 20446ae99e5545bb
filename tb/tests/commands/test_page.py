"""`report.html`, as a browser shows it."""

from dataclasses import replace

import numpy as np
import pytest

import popcheck
from popcheck.model.datatypes import BIPOLAR
from popcheck.model.synthetic import random_matvec

pytestmark = pytest.mark.slow
NASTY = '<img src=x onerror="document.title=1">'
# Runs after the page: says what the browser has laid out, and whether it fetched anything.
SURVEY = """<script>
const box = (selector) => document.querySelector(selector).getBoundingClientRect();
document.body.textContent = "SURVEY" + [
  box("h1").bottom < box("table").top, box("svg").width > 300, box(".edge").height > 0,
  document.querySelectorAll("svg text[fill='#b3261e']").length > 0,
  document.querySelectorAll(".matrix td").length === 9, document.images.length === 0,
  performance.getEntriesByType("resource").length === 0, document.title.startsWith("FAILED"),
].join();
</script>"""


def test_a_failure_is_drawn_below_the_verdict_and_users_text_stays_text(sim, tmp_path, browser):
    rng = np.random.default_rng(0)
    layer = replace(random_matvec(rng, 3, 4, out_type=None), origin=NASTY)
    network, x = popcheck.Network((layer,), classes=(NASTY, "b", "c")), BIPOLAR.random(rng, (30, 4))
    popcheck.build(network, out=tmp_path / "rtl")
    (tmp_path / "rtl/layer0_weights.hex").write_text("0\n" * 12)
    assert not popcheck.verify(
        network, (x, np.arange(30) % 3), rtl=tmp_path / "rtl", out=tmp_path, sim=sim
    )

    page = tmp_path / "survey.html"
    page.write_text((tmp_path / "report.html").read_text() + SURVEY)
    assert "SURVEY" + ",".join(["true"] * 8) in browser(page)
