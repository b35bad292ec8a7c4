"""The prototype, exemplar, forgetting and mixture models."""
