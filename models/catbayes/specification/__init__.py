"""From a model and its options to a hierarchy: who has which parameters, under which priors."""
