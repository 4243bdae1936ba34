"""What `asynctree eval` runs on: items, their scoring rules, and the folder of a run."""
