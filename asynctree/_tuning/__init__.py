"""`asynctree tune`: choose a plan, calibrate its confidence and test a threshold."""
