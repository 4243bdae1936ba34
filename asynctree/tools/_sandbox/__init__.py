"""Run a model's code in a confined process."""
