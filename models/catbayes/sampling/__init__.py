"""Markov chains that cross between each participant's modes. See docs/sampler.md."""
