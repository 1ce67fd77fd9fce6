"""Names of the tracking task's metrics."""

AMOT_METRICS = ["amota", "amotp"]
INTERNAL_METRICS = ["recall", "motar", "gt"]
LEGACY_METRICS = ["mota", "motp", "mt", "ml", "faf", "tp", "fp", "fn", "ids", "frag", "tid", "lgd"]
TRACKING_METRICS = AMOT_METRICS + INTERNAL_METRICS + LEGACY_METRICS
AVG_METRIC_MAP = {"amota": "motar", "amotp": "motp"}  # What each is the mean of, over recall.

# From py-motmetrics' names to the official ones, with "" for a count that is not reported.
MOT_METRIC_MAP = {
    **dict.fromkeys(["num_frames", "pred_frequencies", "num_predictions"], ""),
    **{name: name for name in ("motar", "faf", "recall", "tid", "lgd")},
    "mota_custom": "mota",
    "motp_custom": "motp",
    "num_fragmentations_custom": "frag",
    "num_objects": "gt",
    "num_matches": "tp",
    "num_false_positives": "fp",
    "num_misses": "fn",
    "num_switches": "ids",
    "mostly_tracked": "mt",
    "mostly_lost": "ml",
}
