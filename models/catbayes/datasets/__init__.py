"""The experiments of Devraj, Griffiths & Zhang (2024): their data, and fresh designs of their kind."""

from catbayes.datasets.design import devraj_design
from catbayes.datasets.devraj import devraj2024

__all__ = ["devraj2024", "devraj_design"]
