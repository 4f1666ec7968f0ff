"""Every number that steers the learning of masks and points. Lengths are in sides of the box."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CascadeRecipe:
    # For each level: the side of a point's surroundings, and how far shapes stray, in their own spreads.
    levels: tuple[tuple[float, float], ...] = ((0.4, 0.55), (0.28, 0.3), (0.2, 0.15))
    trials: int = 720  # misplaced shapes at each level
    timidity: float = 0.5  # the head errs toward the mean shape
    skew: float = 0.05  # of the frame in which a trial is seen
    ridge: float = 0.25  # of the features' mean variance
    gain: float = 1.5  # ridge regression stops short
    point_noise: float = 0.035  # of a move, as if it were independent from point to point
    unseen_bend: tuple[float, float] = (0.016, 0.3)  # size and width
    unseen_shift: float = 0.04
    unseen_affine: float = 0.05
    own_freedom: float = 0.004
    max_points: int = 500  # the smoothing is quadratic in them

    # Points that do not look alike from object to object are better left to the head.
    held_out_every: int = 4
    max_drift: float = 0.04  # about the head's own error


@dataclass(frozen=True)
class ShapeRecipe:
    cascade: CascadeRecipe = CascadeRecipe()  # it is frozen
    # Pixels, with masks and for points alone. The backbone sees far more in an enlarged object, and these
    # are the most that 10 ms allow.
    crop_sides: tuple[int, int] = (256, 192)
    max_examples: int = 500  # their patches take 240 MB
    patch_context: float = 1.55  # room for a crop's margin and its jitter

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
    steps_a_round: tuple[float, float] = (75, 35)
    min_steps: int = 300  # about what the smallest real sets get
    pixels_a_step: int = 80_000  # small batches: steps count for more than their noise
    rates: tuple[float, float] = (0.002, 0.0012)  # for masks alone, and with points, which overfit sooner
    momentum: float = 0.85
    warm_up_steps: int = 10
    decay_share: float = 0.7  # of the steps, at the end, in which the rate falls
    effort_again: float = 0.25  # with a head to start from
    class_balance: float = 0.5  # 1 would draw every class equally often

    # Its loss.
    mask_weight: float = 10.0
    overlap_weight: float = 2.0  # of the soft IoU, beside the cross-entropy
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
