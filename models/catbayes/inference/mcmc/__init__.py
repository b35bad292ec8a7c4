"""The sampler. See docs/sampler.md."""
