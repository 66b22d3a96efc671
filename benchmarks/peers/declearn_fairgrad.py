"""DecLearn's federated FairGrad over logistic regression, with its sites on loopback.

It trains one model for one definition, and bounds the gap over all the sites' rows together.
"""

import asyncio
import logging
import socket

from declearn.communication.websockets import WebsocketsClient, WebsocketsServer
from declearn.dataset import InMemoryDataset
from declearn.fairness.core import FairnessInMemoryDataset
from declearn.fairness.fairgrad import FairgradControllerServer
from declearn.main import FederatedClient, FederatedServer
from declearn.main.config import FLOptimConfig, FLRunConfig
from declearn.model.sklearn import SklearnSGDModel

from benchmarks.peers.case import Case, encoder

LOOPBACK = "127.0.0.1"
ROUNDS = 100
NAMES = {"equal_opportunity": "equality_of_opportunity"}


async def train(case: Case, features) -> SklearnSGDModel:
    ((definition, tolerance),) = {tuple(pair) for pair in case.constraints.values()}
    with socket.create_server((LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    server = FederatedServer(
        SklearnSGDModel.from_parameters("classifier", loss="log_loss"),
        WebsocketsServer(LOOPBACK, port, heartbeat=0.01),
        FLOptimConfig.from_params(
            client_opt={"lrate": 0.5},
            fairness=FairgradControllerServer(
                NAMES.get(definition, definition), eta=0.1, eps=tolerance
            ),
        ),
    )
    sites = []
    for site in case.constraints:
        rows, _ = case.split(site)
        data = FairnessInMemoryDataset(
            features[rows],
            s_attr=case.group[rows, None],
            target=case.label[rows],
            expose_classes=True,
            expose_data_type=True,
            seed=case.seed,
        )
        network = WebsocketsClient(f"ws://{LOOPBACK}:{port}", site)
        # FairGrad's row weights can turn negative, which DecLearn's evaluation refuses.
        unweighted = InMemoryDataset(features[rows], case.label[rows])
        sites.append(FederatedClient(network, data, unweighted, verbose=False))
    config = FLRunConfig.from_params(
        rounds=ROUNDS,
        register={"min_clients": len(sites)},
        training={"batch_size": 32, "shuffle": True, "n_epoch": None, "n_steps": 4},
        evaluate={"batch_size": 100_000, "frequency": ROUNDS},
        fairness={"batch_size": 100_000},
    )
    await asyncio.gather(server.async_run(config), *(site.async_run() for site in sites))
    return server.model


def main() -> None:
    logging.disable(logging.WARNING)
    case = Case()
    # DecLearn does not agree an encoding, so it is given one from the pooled training rows.
    features = encoder().fit(case.features[~case.held_out]).transform(case.features)
    model = asyncio.run(train(case, features))
    case.decisions = model.get_wrapped_model().predict(features) == 1
    case.save_decisions()


if __name__ == "__main__":
    main()
