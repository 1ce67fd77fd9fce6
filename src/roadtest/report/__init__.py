"""Terminal tables, the HTML report and the run folder."""
