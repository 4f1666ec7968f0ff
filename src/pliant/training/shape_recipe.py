"""Every number that steers the learning of masks and points. Lengths are in sides of the box."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ShapeRecipe:
    max_examples: int = 800  # their patches take 150 MB
    patch_context: float = 1.7  # room for a crop's margin and its jitter

    # Mean shapes.
    max_searched: int = 100  # photos that tell which way the examples face; a mean has converged by then
    found_overlap: float = 0.5  # what evaluation counts as found
    view_prior: float = 1.0  # examples' worth of the class's mean in that of each component
    mirror_slack: float = 1.5  # mirrored shapes may lie so much further from the examples than these do
    mirror_floor: float = 0.02  # and this much more, for rigid objects
    max_compared: int = 200  # shapes; the comparison is quadratic in them
    reach: tuple[float, float] = (0.12, 1.5)  # of a point's votes: the least, and more for each of its spread
    point_noise: float = 0.04  # the head's error, as if it were independent from point to point
    unseen_bend: tuple[float, float] = (0.03, 0.35)  # size and width of the bends that no example shows
    unseen_affine: float = 0.1
    own_freedom: float = 0.005  # of each point alone
    max_smoothed: int = 500  # points; the matrix is quadratic in them

    # The head's schedule.
    # For each round of the second stage, so as to take under half its time. With points, a step costs more.
    steps_a_round: tuple[float, float] = (52, 40)
    min_steps: int = 300  # about what the smallest real sets get
    pixels_a_step: int = 110_000  # small batches: steps count for more than their noise
    rates: tuple[float, float] = (0.0025, 0.0012)  # for masks alone, and with points, which overfit sooner
    momentum: float = 0.85
    warm_up_steps: int = 10
    decay_share: float = 0.7  # of the steps, at the end, in which the rate falls
    effort_again: float = 0.25  # with a head to start from
    class_balance: float = 0.5  # 1 would draw every class equally often

    # Its loss.
    mask_weight: float = 10.0
    vote_spread: float = 0.06  # cells so near a point are taught to vote for it
    share_weight: float = 0.3  # of the cross-entropy that draws the votes' shares there
    vote_weight: float = 1.0  # of the distance of each near vote
    point_weight: float = 1.0  # of the distance of their mean
    shown_weight: float = 0.3

    # What it sees.
    shift: float = 0.04  # as far as detected boxes stray
    zoom: float = 0.05  # logarithms
    stretch: float = 0.04
    turn: tuple[float, float] = (5.0, 12.0)  # degrees, for masks alone and with points
    bend: float = 0.03  # of each of 4×4 bumps; a few examples do not show all the ways to bend
    bump_width: float = 0.25
    colour_spreads: tuple[float, float, float] = (0.35, 0.25, 0.06)  # saturation, contrast, tint
    brightness: float = 0.06
