"""Hewson, Sloman & Dubova (2024): one network that learns and remembers episodes and rules. See docs/capacity.md."""

from catbayes.capacity.binomial import accuracy_estimates, accuracy_model, fit_accuracy
from catbayes.capacity.experiment import CAPACITIES, NOISES, Experiment, run_experiment, sufficient_capacity, two_blocks
from catbayes.capacity.network import Network
from catbayes.capacity.participants import category_capacity, match_accuracy, simulate_networks
from catbayes.capacity.settings import Settings, settings_from
from catbayes.capacity.statistics import mean_accuracy, pairwise_tests, t_test
from catbayes.capacity.task import make_task
from catbayes.capacity.training import width_at

__all__ = [
    "CAPACITIES",
    "NOISES",
    "Experiment",
    "Network",
    "Settings",
    "accuracy_estimates",
    "accuracy_model",
    "category_capacity",
    "fit_accuracy",
    "make_task",
    "match_accuracy",
    "mean_accuracy",
    "pairwise_tests",
    "run_experiment",
    "settings_from",
    "simulate_networks",
    "sufficient_capacity",
    "t_test",
    "two_blocks",
    "width_at",
]
