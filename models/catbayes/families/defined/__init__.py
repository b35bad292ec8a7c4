"""Models that are written as plain functions: `define_model`, and how they are checked and compiled."""
