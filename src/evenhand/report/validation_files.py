"""What `validate` writes. It imports nothing, so that a folder is checked at once."""

SITES, POOLED, PAGE = "validation.csv", "pooled.csv", "validation.html"
FORESTS = {
    "auc": "forest.svg",
    "calibration_slope": "forest-slope.svg",
    "calibration_intercept": "forest-intercept.svg",
}
FILES = (SITES, POOLED, PAGE, *FORESTS.values())
