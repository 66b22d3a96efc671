"""The demo's files: four synthetic lenders' tables, and a federation file to copy from."""

from pathlib import Path

from evenhand.config import load_federation
from evenhand.dataset.demo_lenders import LENDERS, applicants
from evenhand.methods import refusal
from evenhand.store.files import write_file
from evenhand.store.spreadsheet import write_csv

_FEDERATION = """\
# SYNTHETIC DATA. These lenders do not exist, and their applicants were drawn at random.
# To train on your own tables, copy this file and change its names:
#     evenhand train federation.toml --out my-run

label = "repaid"          # the column to predict
positive = "yes"          # a prediction of "yes" approves the loan
sensitive = ["sex"]       # whose groups are compared; the models never read this column
drop = ["age"]            # other columns that no model may read
method = "{method}"
model = "additive"        # or "logistic", "mlp"
holdout = 0.2             # each site is judged on rows that training never saw
"""

_OWN_CONSTRAINTS = """
[sites.city-bank]
data = "city-bank.csv"    # relative to this file
# The shares of women and of men who are approved may differ by 8 points at most.
fairness = { demographic_parity = 0.08 }
guarantee = 0.95          # train with a margin, and check on rows set aside for that alone
holdout = 0.5             # it has rows to spare, and more held-out rows mean a firmer verdict

[sites.credit-union]
data = "credit-union.csv"
# Of those who would repay, women and men are approved about equally often.
fairness = { equal_opportunity = 0.03 }

[sites.online-lender]
data = "online-lender.csv"
sensitive = ["age"]       # a site may protect other groups than its neighbours
groups = { age = [35] }   # under 35, and 35 or over
decision = { share = 0.4 }               # it can fund 40% of its applicants
favourable = "yes"                       # the outcome that is good for the applicant
fairness = { selection_ratio = 0.8 }     # the four-fifths rule
guarantee = 0.95
holdout = 0.5

[sites.village-coop]
data = "village-coop.csv"
# Both kinds of error are about as common for women as for men. 500 rows are too few to show it.
fairness = { equalized_odds = 0.05 }
"""

_ONE_CONSTRAINT = """\
# This method cannot give each site a constraint of its own, so all share one: of those who would
# repay, women and men are approved about equally often.
fairness = { equal_opportunity = 0.03 }

[sites.city-bank]
data = "city-bank.csv"    # relative to this file

[sites.credit-union]
data = "credit-union.csv"

[sites.online-lender]
data = "online-lender.csv"

[sites.village-coop]
data = "village-coop.csv"
"""


def write_demo_files(folder: Path, method: str) -> Path:
    """Returns the path of the federation file, whose constraints `method` can honour."""
    for lender in LENDERS:
        write_csv(folder / f"{lender.name}.csv", applicants(lender))
    path = folder / "federation.toml"
    head = _FEDERATION.format(method=method)
    write_file(path, head + _OWN_CONSTRAINTS)
    federation = load_federation(path)
    if any(refusal(federation.plan(), settings) for settings in federation.all_settings()):
        write_file(path, head + _ONE_CONSTRAINT)
    return path
