"""Statistics of the interactions in whole datasets, and the best scenarios in them."""
