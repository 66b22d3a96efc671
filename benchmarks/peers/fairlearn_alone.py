"""Fairlearn's ExponentiatedGradient over logistic regression, at each site alone.

Its decisions are randomised, and its bound is on each group's distance from the overall rate.
"""

from fairlearn import reductions
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from benchmarks.peers.case import Case, encoder

MOMENTS = {
    "demographic_parity": reductions.DemographicParity,
    "equalized_odds": reductions.EqualizedOdds,
    "equal_opportunity": reductions.TruePositiveRateParity,
}


def main() -> None:
    case = Case()
    for site, (definition, tolerance) in case.constraints.items():
        train, test = case.split(site)
        encoding = encoder()
        model = reductions.ExponentiatedGradient(
            LogisticRegression(max_iter=1_000), MOMENTS[definition](difference_bound=tolerance)
        )
        model.fit(
            encoding.fit_transform(case.features[train]),
            case.label[train],
            sensitive_features=case.group[train],
        )
        case.decisions[test] = model.predict(
            encoding.transform(case.features[test]), random_state=case.seed
        )
    case.save_decisions()


if __name__ == "__main__":
    # The problems are small, so the peer is at its fastest on one thread.
    with threadpool_limits(1):
        main()
