"""Fair, personalised federated learning on tabular data."""

import lazy_loader

# __init__.pyi lists the public names, for type checkers and for this call. Each is imported on
# first use, so that `--help` and `audit` never wait for JAX.
__getattr__, __dir__, _public = lazy_loader.attach_stub(__name__, __file__)

# `import *` leaves these out, since they would load JAX and scikit-learn.
_CLASSES = (
    "Comparison", "Draft", "FairClassifier", "Frontier", "Run", "SiteClassifier", "Validation",
)  # fmt: skip
__all__ = [name for name in _public if name not in _CLASSES]
