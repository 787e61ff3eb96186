"""What follows clustering: matching to the truth, fitting resolutions and calibrations, and comparing."""
