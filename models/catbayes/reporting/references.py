"""The works that a methods paragraph may cite, and the sampler's moves in words."""

REFERENCES = {
    "Abril-Pla et al., 2023": "Abril-Pla, O., et al. (2023). PyMC: A modern, and comprehensive probabilistic "
    "programming framework in Python. PeerJ Computer Science, 9, e1516.",
    "Andrieu et al., 2010": "Andrieu, C., Doucet, A., & Holenstein, R. (2010). Particle Markov chain Monte Carlo "
    "methods. Journal of the Royal Statistical Society B, 72, 269-342.",
    "Christen & Fox, 2005": "Christen, J. A., & Fox, C. (2005). Markov chain Monte Carlo using an approximation. "
    "Journal of Computational and Graphical Statistics, 14, 795-810.",
    "Efron & Tibshirani, 1993": "Efron, B., & Tibshirani, R. J. (1993). An introduction to the bootstrap. "
    "Chapman & Hall.",
    "Kallioinen et al., 2024": "Kallioinen, N., Paananen, T., Bürkner, P.-C., & Vehtari, A. (2024). Detecting and "
    "diagnosing prior and likelihood sensitivity with power-scaling. Statistics and Computing, 34, 57.",
    "Liu, 2001": "Liu, J. S. (2001). Monte Carlo strategies in scientific computing. Springer.",
    "Martin et al., 2026": "Martin, O. A., Abril-Pla, O., Deklerk, J., Axen, S. D., Carroll, C., Hartikainen, A., & "
    "Vehtari, A. (2026). ArviZ: A modular and flexible library for exploratory analysis of Bayesian models. Journal "
    "of Open Source Software, 11(119), 9889. https://doi.org/10.21105/joss.09889",
    "Neal, 2003": "Neal, R. M. (2003). Slice sampling. Annals of Statistics, 31, 705-767.",
    "Papaspiliopoulos et al., 2007": "Papaspiliopoulos, O., Roberts, G. O., & Sköld, M. (2007). A general framework "
    "for the parametrization of hierarchical models. Statistical Science, 22, 59-73.",
    "Tierney, 1994": "Tierney, L. (1994). Markov chains for exploring posterior distributions. Annals of Statistics, "
    "22, 1701-1728.",
    "Tjelmeland & Hegstad, 2001": "Tjelmeland, H., & Hegstad, B. K. (2001). Mode jumping proposals in MCMC. "
    "Scandinavian Journal of Statistics, 28, 205-223.",
    "Vehtari et al., 2017": "Vehtari, A., Gelman, A., & Gabry, J. (2017). Practical Bayesian model evaluation using "
    "leave-one-out cross-validation and WAIC. Statistics and Computing, 27, 1413-1432.",
    "Vehtari et al., 2021": "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B., & Bürkner, P.-C. (2021). "
    "Rank-normalization, folding, and localization: An improved R-hat. Bayesian Analysis, 16, 667-718.",
    "Wales & Doye, 1997": "Wales, D. J., & Doye, J. P. K. (1997). Global optimization by basin-hopping and the lowest "
    "energy structures of Lennard-Jones clusters containing up to 110 atoms. Journal of Physical Chemistry A, 101, "
    "5111-5116.",
    "Yao et al., 2018": "Yao, Y., Vehtari, A., Simpson, D., & Gelman, A. (2018). Using stacking to average Bayesian "
    "predictive distributions. Bayesian Analysis, 13, 917-1007.",
}
# By the names that a fit's attribute `moves` has.
MOVES = {
    "proposals": "independent and local Metropolis proposals from a mixture fitted to each participant's modes "
    "(Tierney, 1994)",
    "slices": "slice sampling of the population (Neal, 2003)",
    "joint": "partly non-centred moves of the population with its participants (Papaspiliopoulos et al., 2007)",
    "whole people": "moves of all of a participant's conditions at once, by autoregressive proposals and by importance "
    "resampling (Andrieu et al., 2010), with Metropolis steps on the SDs between and within people",
    "surrogates": "surrogate transitions for the feature weights (Liu, 2001)",
    "delayed acceptance": "Hamiltonian trajectories on an emulator, with delayed acceptance (Christen & Fox, 2005)",
    "mode jumps": "jumps between modes of the population (Tjelmeland & Hegstad, 2001)",
}
