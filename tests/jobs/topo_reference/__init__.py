"""Topological clustering, one cell at a time and written for clarity. It shares nothing with the kernels.

Options are namespaces with the modules' keys. A list of samplings is a set of rows, or a list where order counts.
"""

from .growing import grow
from .moments import moments
from .splitting import split
from .terms import Cluster, Detector, kinematics, wrap

__all__ = ["Cluster", "Detector", "grow", "kinematics", "moments", "split", "wrap"]
