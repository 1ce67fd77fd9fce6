"""Names of the tracking task's metrics."""

AMOT_METRICS = ["amota", "amotp"]
INTERNAL_METRICS = ["recall", "motar", "gt"]
LEGACY_METRICS = ["mota", "motp", "mt", "ml", "faf", "tp", "fp", "fn", "ids", "frag", "tid", "lgd"]
TRACKING_METRICS = AMOT_METRICS + INTERNAL_METRICS + LEGACY_METRICS
AVG_METRIC_MAP = {"amota": "motar", "amotp": "motp"}  # What each is the mean of, over recall.
