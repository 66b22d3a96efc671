"""Runs the engine without a run folder."""

import numpy as np
import polars as pl
from scipy.special import expit

from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from evenhand.encoding.agreement import agree_encoding
from evenhand.encoding.stacked import StackedSites
from evenhand.federation.host import SiteHost
from evenhand.federation.local import LocalSites, simulate
from evenhand.mitigations.problem import TrainingProblem
from evenhand.models.model import Model
from tests.support import federation, people


def inputs(tables=None, *, seed=0, **keys):
    settings = load_federation(federation(tables, **keys))
    return settings.plan(None, seed), prepare(settings, seed)


def of_a_kind(rows, seed):
    """Eight further columns raise the label's odds at an even seed, and lower them at an odd."""
    random, table = np.random.default_rng([seed, 1]), people(rows, seed)
    further = random.normal(size=(rows, 8))
    logit = 1.5 * table["skill"].to_numpy() + (-1) ** seed * 0.7 * further.sum(axis=1)
    return table.hstack(pl.DataFrame(further)).with_columns(y=random.random(rows) < expit(logit))


def of_two_kinds(sites, rows):
    return {f"s{site}": of_a_kind(rows, site) for site in range(sites)}


def train(tables=None, **keys):
    return simulate(*inputs(tables, **keys), baselines=False)[0]


def training_problem(tables=None, **keys):
    """What a mitigation or a learner is given."""
    plan, holdings = inputs(tables, **keys)
    encoding = agree_encoding(plan, LocalSites(SiteHost(plan, holdings), holdings))
    sites = StackedSites(holdings.sites, encoding.transform(holdings.features), plan.seed)
    return TrainingProblem(sites, Model(encoding, plan.hidden))


def dense(model, design):
    """The rows as a matrix by slot, with a last column of ones for the bias."""
    index, value = model.design(design)
    matrix = np.zeros((len(index), model.slots + 1))
    np.add.at(matrix, (np.arange(len(index))[:, None], index), value)
    matrix[:, -1] = 1
    return matrix


def decide(trained, site, rows):
    logits = site.model.logits(trained.design.take(rows.source), rows.joint.codes)
    return logits > site.model.threshold


def judged(trained, part="train", sites=None):
    """Labels, decisions and groups over the sites' rows, as Fairlearn's metrics take them."""
    parts = [(site, getattr(site.data, part)) for site in sites or trained.sites]
    return {
        "y_true": np.concatenate([rows.label for _, rows in parts]),
        "y_pred": np.concatenate([decide(trained, site, rows) for site, rows in parts]),
        "sensitive_features": np.concatenate(
            [np.array(rows.joint.groups)[rows.joint.codes] for _, rows in parts]
        ),
    }


def accuracy(trained, part="test", sites=None):
    rows = judged(trained, part, sites)
    return (rows["y_true"] == rows["y_pred"]).mean()


def weights(trained):
    parameters = [site.model.parameters for site in trained.sites]
    return np.array([np.vstack([each.table, each.bias]) for each in parameters])


class Scripted:
    """Sites that give prepared replies in order, and keep the requests."""

    def __init__(self, *replies, names=("a", "b")):
        self._replies, self.requests, self.names = list(replies), [], names

    def total(self, request, reply):
        self.requests.append(request)
        answer = self._replies.pop(0)
        assert isinstance(answer, reply)
        return answer
