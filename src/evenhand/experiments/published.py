"""The papers' own figures.

FHN is Carey, Du and Wu, "Robust Personalized Federated Learning under Demographic Fairness
Heterogeneity". FairFed is Ezzeldin et al. (AAAI 2023), as given in SeHyun Park's slides.
"""

from typing import NamedTuple


class Table2Row(NamedTuple):
    accuracy: float
    average_odds: float
    parity: float
    seconds: int  # on a V100


# By data and setting, and then by method.
FHN_TABLE_2 = {
    ("adult", "none"): {
        "DFL": Table2Row(0.7997, 0.1564, 0.204, 47),
        "FFLvFA": Table2Row(0.8089, 0.1882, 0.2695, 1130),
        "FairFed": Table2Row(0.7227, 0.0149, 0.0292, 2),
        "FHN": Table2Row(0.7822, 0.1271, 0.1596, 611),
    },
    ("adult", "demographic_parity"): {
        "DFL": Table2Row(0.785, 0.1228, 0.0448, 86),
        "FFLvFA": Table2Row(0.8157, 0.1258, 0.0307, 2111),
        "FairFed": Table2Row(0.7421, 0.0233, 0.0651, 7),
        "FHN": Table2Row(0.7806, 0.0596, 0.0416, 1080),
    },
    ("adult", "equalized_odds"): {
        "DFL": Table2Row(0.7928, 0.042, 0.095, 119),
        "FFLvFA": Table2Row(0.8117, 0.0366, 0.1069, 2896),
        "FairFed": Table2Row(0.7415, 0.0271, 0.064, 6),
        "FHN": Table2Row(0.7779, 0.0407, 0.097, 1466),
    },
    ("adult", "mixed"): {
        "DFL": Table2Row(0.7872, 0.0173, 0.0466, 99),
        "FFLvFA": Table2Row(0.8267, 0.0751, 0.1039, 2467),
        "FairFed": Table2Row(0.7406, 0.0314, 0.0671, 6),
        "FHN": Table2Row(0.7917, 0.0222, 0.0403, 1273),
    },
    ("compas", "none"): {
        "DFL": Table2Row(0.6701, 0.2742, 0.2882, 27),
        "FFLvFA": Table2Row(0.6512, 0.212, 0.2074, 552),
        "FairFed": Table2Row(0.6544, 0.17, 0.176, 2),
        "FHN": Table2Row(0.6749, 0.2506, 0.257, 364),
    },
    ("compas", "demographic_parity"): {
        "DFL": Table2Row(0.5668, 0.0515, 0.0553, 77),
        "FFLvFA": Table2Row(0.4806, 0.1158, 0.1055, 1525),
        "FairFed": Table2Row(0.6501, 0.0808, 0.1664, 3),
        "FHN": Table2Row(0.6771, 0.0808, 0.0674, 833),
    },
    ("compas", "equalized_odds"): {
        "DFL": Table2Row(0.6256, 0.0433, 0.0557, 86),
        "FFLvFA": Table2Row(0.6609, 0.1448, 0.1285, 2206),
        "FairFed": Table2Row(0.6523, 0.1939, 0.1943, 3),
        "FHN": Table2Row(0.6749, 0.1087, 0.0889, 1159),
    },
    ("compas", "mixed"): {
        "DFL": Table2Row(0.6011, 0.0545, 0.0539, 76),
        "FFLvFA": Table2Row(0.6458, 0.2559, 0.3009, 1849),
        "FairFed": Table2Row(0.6544, 0.1469, 0.2539, 3),
        "FHN": Table2Row(0.6663, 0.0707, 0.117, 978),
    },
}

# By number of sites: the mean and standard deviation of the same three measures.
FHN_TABLE_4 = {
    10: ((0.78, 0.005), (0.01, 0.013), (0.02, 0.017)),
    20: ((0.774, 0.005), (0.013, 0.01), (0.019, 0.022)),
    30: ((0.772, 0.003), (0.023, 0.011), (0.032, 0.019)),
    40: ((0.77, 0.005), (0.059, 0.017), (0.034, 0.021)),
    50: ((0.773, 0.004), (0.037, 0.022), (0.021, 0.028)),
    60: ((0.77, 0.004), (0.04, 0.017), (0.037, 0.018)),
    70: ((0.766, 0.004), (0.063, 0.051), (0.027, 0.024)),
    80: ((0.772, 0.002), (0.073, 0.026), (0.02, 0.017)),
    90: ((0.769, 0.004), (0.037, 0.027), (0.047, 0.016)),
    100: ((0.774, 0.002), (0.046, 0.021), (0.045, 0.02)),
}

# Figure 3 has no table. The prose bounds how far new sites differ from the others, in the same
# three measures.
FHN_FIGURE_3_BOUNDS = (0.0504, 0.04, 0.04)

# The figures below are by data and method, with one for each α.
FAIRFED_ALPHAS = (0.1, 0.2, 0.5, 10.0, 5000.0)
FAIRFED_ACCURACY = {
    "adult": {
        "FedAvg": (0.835, 0.836, 0.835, 0.836, 0.837),
        "Local / best": (0.831, 0.833, 0.834, 0.831, 0.829),
        "Global RW": (0.834, 0.833, 0.831, 0.829, 0.829),
        "FedFB": (0.825, 0.825, 0.829, 0.832, 0.832),
        "FairFed / RW": (0.83, 0.834, 0.832, 0.829, 0.829),
        "FairFed / FairRep": (0.824, 0.833, 0.834, 0.834, 0.834),
        "FairFed / FairBatch": (0.829, 0.833, 0.83, 0.83, 0.831),
    },
    "compas": {
        "FedAvg": (0.674, 0.673, 0.675, 0.674, 0.675),
        "Local / best": (0.666, 0.659, 0.665, 0.663, 0.664),
        "Global RW": (0.673, 0.671, 0.672, 0.676, 0.675),
        "FedFB": (0.674, 0.673, 0.675, 0.677, 0.677),
        "FairFed / RW": (0.672, 0.67, 0.669, 0.669, 0.673),
        "FairFed / FairRep": (0.661, 0.655, 0.663, 0.663, 0.66),
        "FairFed / FairBatch": (0.659, 0.664, 0.665, 0.661, 0.661),
    },
}
# The unprivileged group's true positive rate minus the privileged group's.
FAIRFED_GAP = {
    "adult": {
        "FedAvg": (-0.174, -0.173, -0.176, -0.179, -0.18),
        "Local / best": (0.052, -0.009, -0.006, -0.013, 0.014),
        "Global RW": (-0.03, 0.019, 0.022, 0.017, 0.01),
        "FedFB": (-0.019, 0.015, 0.015, -0.012, -0.012),
        "FairFed / RW": (-0.017, 0.001, 0.018, 0.016, 0.013),
        "FairFed / FairRep": (0.023, -0.009, -0.071, -0.174, -0.187),
        "FairFed / FairBatch": (-0.02, 0.001, 0.0, -0.005, -0.004),
    },
    "compas": {
        "FedAvg": (-0.065, -0.071, -0.067, -0.076, -0.078),
        "Local / best": (-0.055, -0.051, -0.054, -0.038, -0.035),
        "Global RW": (-0.06, -0.065, -0.066, -0.076, -0.077),
        "FedFB": (-0.062, -0.061, -0.063, -0.077, -0.072),
        "FairFed / RW": (-0.057, -0.065, -0.053, -0.067, -0.061),
        "FairFed / FairRep": (0.037, 0.023, 0.043, 0.046, 0.039),
        "FairFed / FairBatch": (-0.048, -0.048, -0.049, -0.035, -0.031),
    },
}
