"""The puzzles from the VisuoThink paper, as environments."""
