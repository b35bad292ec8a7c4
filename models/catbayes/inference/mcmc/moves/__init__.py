"""The sampler's transitions, each of which leaves the posterior unchanged."""
