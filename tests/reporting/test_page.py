import base64
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from miqp_select import best_subset
from miqp_select.reporting.page import write_report


def texts_in_plots(page):
    images = re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', page)
    return {t for image in images for t in ElementTree.XML(base64.b64decode(image)).itertext()}


def test_a_path_needs_no_other_file(path, tmp_path):
    write_report(path, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "11 of 11 sizes proven optimal" in page and ">26194904<" in page
    assert {"BIC: best at 6", "Terms in each model"} <= texts_in_plots(page)
    assert re.findall(r'(?:src|href)="(?!data:)', page) == []


def test_names_stay_text(tmp_path):
    names = ["<script>", "$x$", r"$\bad$", "\x1b[31m", "曹"]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 6)), columns=[*names, "</title>$y$"])
    model = best_subset(X, "</title>$y$", k=5, n_best=2)
    write_report(model, tmp_path / "r.html", X)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "<td>&lt;script&gt;</td>" in page and "<script" not in page and "\x1b" not in page
    assert page.count("</title>") == 1
    assert {*names[:3], r"\x1b[31m", "曹", "fitted </title>$y$"} <= texts_in_plots(page)
