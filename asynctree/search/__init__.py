"""What strategies are made of: one run, and the steps, rewards and votes that fill its tree."""
