"""Read, write and convert the files of calopipe, and run its jobs. Units are MeV, mm, ns and rad."""

from calopipe.detector import Geometry, read_geometry, write_conditions, write_geometry
from calopipe.errors import Error, JobError
from calopipe.events import write_events
from calopipe.job import run
from calopipe.reading import read
from calopipe.results import Histogram, Point, read_histograms, read_points

__all__ = [
    "Error",
    "Geometry",
    "Histogram",
    "JobError",
    "Point",
    "read",
    "read_geometry",
    "read_histograms",
    "read_points",
    "run",
    "write_conditions",
    "write_events",
    "write_geometry",
]
