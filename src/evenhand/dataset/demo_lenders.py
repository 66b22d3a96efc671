"""The demo's data: four lenders that do not exist, and applicants drawn at random."""

from dataclasses import dataclass

import numpy as np
import polars as pl


@dataclass(frozen=True)
class Lender:
    name: str
    applicants: int
    women: float  # their share of the applicants
    income: float  # the median, in thousands
    strictness: float  # lowers the log-odds of repaying
    debt_weight: float  # how much debt matters here


LENDERS = (
    Lender("city-bank", 30_000, women=0.48, income=52, strictness=0.0, debt_weight=8),
    Lender("credit-union", 8_000, women=0.55, income=44, strictness=-0.3, debt_weight=5),
    Lender("online-lender", 20_000, women=0.42, income=40, strictness=0.3, debt_weight=11),
    Lender("village-coop", 500, women=0.3, income=36, strictness=-0.5, debt_weight=6),
)


def applicants(lender: Lender) -> pl.DataFrame:
    """Repaying depends on neither sex nor age, but income, contract and credit history do.

    So a model that reads neither column still treats the groups differently.
    """
    # The numbers are invented, to give plausible applicants and a gap between the groups.
    rng = np.random.default_rng(list(lender.name.encode()))
    count = lender.applicants
    female = rng.random(count) < lender.women
    age = (19 + rng.gamma(3.5, 6.5, count)).clip(max=85).astype(int)
    part_time = rng.random(count) < np.where(female, 0.5, 0.08)
    self_employed = rng.random(count) < 0.15
    contract = np.select([part_time, self_employed], ["part-time", "self-employed"], "full-time")
    history = ((age - 18) * rng.beta(4, 2, count)).round(1)
    income = lender.income * rng.lognormal(0.2 - 0.35 * part_time - 0.15 * female, 0.35)
    loan = rng.lognormal(2.3, 0.6, count)
    debt = rng.beta(2.5, 5, count)
    late_payments = rng.poisson(rng.gamma(0.8, 0.9, count))
    housing = rng.choice(["rent", "mortgage", "own"], count, p=[0.45, 0.4, 0.15])
    purpose = rng.choice(["car", "home", "education", "business", "other"], count)

    log_odds = (
        1.5
        - lender.strictness
        + 3.2 * np.log(income / 45)
        - 1.0 * np.log(loan / 10)
        - lender.debt_weight * (debt - 0.3)
        - 1.3 * late_payments.clip(max=4)
        + 1.5 * np.log((1 + history) / 15)
        + 0.5 * (housing == "own")
        - 0.5 * (purpose == "business")
    )
    repaid = rng.logistic(size=count) < log_odds
    undeclared = rng.random(count) < 0.02
    declared_income = pl.Series(_in_whole_hundreds(income)).set(pl.Series(undeclared), None)
    return pl.DataFrame(
        {
            "sex": np.where(female, "female", "male"),
            "age": age,
            "income": declared_income,
            "contract": contract,
            "housing": housing,
            "credit_history_years": history,
            "late_payments": late_payments,
            "debt_to_income": debt.round(2),
            "loan_amount": _in_whole_hundreds(loan),
            "purpose": purpose,
            "repaid": np.where(repaid, "yes", "no"),
        }
    )


def _in_whole_hundreds(thousands: np.ndarray) -> np.ndarray:
    """52.37 thousand as 52,300."""
    rounded: np.ndarray = (thousands * 10).astype(int) * 100
    return rounded
