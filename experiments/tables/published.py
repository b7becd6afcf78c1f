"""The figures that the two papers print. None of them is ours."""

# D'Eusanio et al., 2023, on ITOP's side view.
REFINET_MODULES = {
    "OpenPose": {"none": (64.6, 126.3), "a": (68.7, 104.2), "b": (81.1, 82.6), "c": (73.5, 116.3), "abc": (83.3, 73.5)},
    "HRNet": {"none": (67.0, 107.1), "a": (70.0, 99.9), "b": (83.3, 83.4), "c": (75.2, 104.4), "abc": (84.2, 72.2)},
}
"""Table 1: per cent within 10 cm and mean error in millimetres, by first 2D pose and modules."""
REFINET_PARTS = {"none": (71.2, 62.3, 67.0), "abc": (80.8, 88.1, 84.2)}
"""Table 2, from HRNet: per cent within 10 cm of the upper, lower and full body."""
REFINET_COSTS = {
    "a": (0.828, 669, 6.033, 1.872),
    "b": (4.302, 665, 0.897, 0.824),
    "c": (2.935, 1681, 72.607, 5.542),
    "abc": (8.064, 1705, 77.815, 7.543),
}
"""Table 3: millions of parameters, MB of video memory, and milliseconds on their CPU and GPU."""

# Ying & Zhao, 2021.
VOTING_ABLATIONS = {"none": 35.31, "rgb": 34.81, "no_offsets": 30.75, "full": 29.77, "clean": 33.32, "predicted": 35.01}
"""Table 1: mean error in millimetres on MHAD."""
VOTING_METHODS = {
    "naive": (121.35, 123.1, 70.3),
    "lifter": (None, 70.0, 89.3),
    "estimated": (29.77, 19.2, 99.0),
    "true": (20.41, 14.3, 99.8),
}
"""Tables 2 and 3: mean error on MHAD, then root-relative error and 3DPCK on SURREAL."""
