"""The theory of nearest-neighbour rules, as functions to compute with.

n is the number of training rows and d their dimension. k is the size of a uniform rule, the
*support* k* is the number of positive optimal weights, and the *fraction* q is the size of a bagged
rule's resample over n. The *regret*, or excess risk, is the error rate less the Bayes error, and
eta(x) is the probability of the second of two classes at x.
"""

from nearvote.theory._boundary import RiskConstants, risk_constants
from nearvote.theory._classical import (
    bayes_risk,
    bayes_risk_bracket,
    cover_hart_bound,
    dgl_bound,
    limiting_risk,
    lipschitz_k,
    lipschitz_rate,
)
from nearvote.theory._diagnosis import Diagnosis, RuleError, diagnose
from nearvote.theory._expansion import (
    Admissibility,
    admissibility,
    bagged_excess_risk,
    excess_risk,
)
from nearvote.theory._gaussian import GaussianModel
from nearvote.theory._nearness import Nearness
from nearvote.theory._optimum import (
    fraction_from_k,
    k_from_fraction,
    k_from_support,
    optimal_fraction,
    optimal_k,
    optimal_support,
    regret_ratio,
    support_from_k,
)
from nearvote.theory._volume import ball_to_cube_ratio, ball_volume, nearest_distance_bound

__all__ = [
    "Admissibility",
    "Diagnosis",
    "GaussianModel",
    "Nearness",
    "RiskConstants",
    "RuleError",
    "admissibility",
    "bagged_excess_risk",
    "ball_to_cube_ratio",
    "ball_volume",
    "bayes_risk",
    "bayes_risk_bracket",
    "cover_hart_bound",
    "dgl_bound",
    "diagnose",
    "excess_risk",
    "fraction_from_k",
    "k_from_fraction",
    "k_from_support",
    "limiting_risk",
    "lipschitz_k",
    "lipschitz_rate",
    "nearest_distance_bound",
    "optimal_fraction",
    "optimal_k",
    "optimal_support",
    "regret_ratio",
    "risk_constants",
    "support_from_k",
]
