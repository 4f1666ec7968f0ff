"""Every number that steers training, with its reason. A deformation model keeps its own in its file.

Sizes are square roots of box areas, overlaps are IoU, and scores are in units of the SVM's margin.
"""

from dataclasses import dataclass, replace

from pliant.features import Features


@dataclass(frozen=True)
class Recipe:
    method: str = "dictionary"

    # The schedule. A round chooses every box's window anew, then mines negatives.
    root_rounds: int = 3  # the windows of most boxes have settled by then
    model_rounds: int = 3  # flows are relearned in the last but one, or in the only one
    last_mining_rounds: float = 30  # the last round sees nearly every image, so that no clutter is new
    places_a_round: int = 2_000_000  # a round's visits follow from its work, whatever the image size
    min_visits: int = 16  # fewer show too few backgrounds
    max_visits: int = 200  # more only add negatives that the next round's model finds easy
    max_repeats: int = 6  # visits of one photo in a round; later ones find little that is new
    stock_scenes: int = 18  # generated backgrounds in each round: 8 flat colours, then clutter
    mining_level_share: float = 0.7  # of detection's levels; each visit shifts them, so none is missed
    cold_batch_divisor: int = 16  # a model with no negatives fires everywhere: solve after a few visits
    warm_batch_divisor: int = 2  # batches then double, up to two rounds' worth
    stale_share: float = 0.25  # new negatives for each support vector that make a solve worth its time

    # Templates.
    template_cells: tuple[int, int] = (30, 78)  # fewer lose the shape; more cost time and overfit
    template_size_quantile: float = 0.2  # so that most boxes need no enlarging
    context_cells: int = 0  # added to each side's length, to see what surrounds the object
    thinnest_template: float = 2.0  # cells; one cell has no layout
    longest_template: float = 40.0  # cells; bounds the cost of a wire or a pole
    max_components: int = 3  # the paper's n
    examples_a_component: int = 25  # with fewer, a component overfits
    one_shape_spread: float = 1.6  # of the middle 80% of aspects; one template overlaps those by about 0.8
    aspect_reach: float = 1.7  # a box whose aspect is off by this factor still overlaps by about 0.7
    min_reached: float = 0.85  # if the templates reach a smaller share of the boxes, one is added
    max_shape_components: int = 5  # up to so many
    even_groups_reach: float = 0.9  # equal groups train best, so they stay if they reach this share
    natural_groups_gain: float = 0.05  # or if clusters of aspects reach hardly more
    flows: int = 10  # the paper's m

    # Sizes to search.
    rare_size_quantile: float = 0.02  # the smallest boxes are often mistakes
    smaller: float = 1.5  # the margin below; narrow, because enlarging an image is slow
    larger: float = 2.0  # the margin above; wide, because coarse levels are nearly free
    small_image_quantile: float = 0.1  # a photo below this is taken for a thumbnail
    crop_share: float = 0.99  # boxes that fill their images say nothing about sizes in a scene
    fills_the_frame: float = 0.4  # if every photo is this full, there is no background to learn from

    # The first roots.
    max_first_examples: int = 300  # the mean has converged by then
    facing_starts: int = 25  # two-means has many local optima
    one_sided: float = 0.85  # when this share face one way, the mirror image is something else
    # When nearly all of enough examples do, and enough of what they share is lopsided, their mirror images
    # are negatives. A pawn that is always lit from the left does not qualify.
    all_one_way: float = 0.95
    min_handed_examples: int = 8
    handed_share: float = 0.2

    # Positives.
    positive_overlap: float = 0.7  # as in voc-release5
    best_overlap_share: float = 0.93  # a box that no window fits so well takes one nearly as good as any
    min_positive_overlap: float = 0.4  # below it, a window shows something else
    min_positive_size: float = 0.75  # of the smallest size searched; smaller boxes are mostly blur
    max_positives: int = 4000  # bounds memory; a template gains little from more
    size_slack: float = 1.2  # windows further from the box's size cannot overlap it enough
    edge_size_slack: float = 1.45  # but an object that the image cuts off may be larger
    place_slack: float = 0.2  # of the box's sides, likewise
    edge_place_slack: float = 0.5
    turned_context: float = 0.8  # of a box's longer side; only so much of the image is turned around it
    whole_image: float = 0.995  # a box that fills so much of its image is a crop, with no surroundings
    tilts: tuple[float, float] = (2.5, 8.0)  # degrees: enough to move HOG's votes, too few to move the box
    tilt_below_examples: int = 200  # larger classes show their own tilts
    tilt_clearance: float = 1.15  # a box with less room would turn made-up pixels into view

    # Windows for box regression: those that a detection of the box might have.
    near_overlap: float = 0.5  # what evaluation counts as found
    near_ranks: tuple[int, ...] = (0, 1, 4, 13)  # neighbours in rank are nearly the same window
    near_score_gap: float = 0.7  # windows further below the best, and below 0, hardly vote
    max_near: int = 1500  # the ridge solve is cubic in them

    # Negatives.
    hard_score: float = -1.002  # just beyond the margin
    easy_score: float = -1.1  # cached windows below it rarely come back
    own_overlap: float = 0.4  # looser windows on an object are negatives, which tightens the boxes
    ignored_overlap: float = 0.1  # anything near an ignored box is in doubt
    inside_ignored: float = 0.5  # as is a window that lies by this much in one
    min_taken: int = 16  # from each look; few, so that a forgotten label does little harm
    places_for_one_more: int = 1000
    checked_for_one_taken: int = 200  # the hardest windows mostly lie on the objects
    # Shown only what its gate passes, a model would learn to like whatever the gate dislikes. The coarsest
    # places are too few to sample, and unlike the rest: their windows hold the edges of the image.
    ungated_every: int = 61
    ungated_coarsest: int = 200
    ungated_run: int = 4  # neighbours share the responses of parts that move
    cached_windows: tuple[int, int] = (1000, 6000)  # for a component; support vectors stay below this
    cached_an_example: int = 25
    min_cached: int = 50  # however little memory is allowed

    # Gates.
    gate_passes: tuple[float, float] = (0.015, 0.06)  # of all windows: for speed, and at most
    gate_stops: float = 0.1  # of the positives; their neighbours usually pass
    gate_slope: float = 2.0  # windows that the gate stops then hardly count, even if they are scored
    gate_visit_divisor: int = 4  # a quantile needs few images
    gate_sample_every: int = 7  # and few of their places

    # The SVM.
    cost: float = 0.02  # the paper's C
    enough_examples: int = 50  # C rises for fewer, which could not otherwise pay for a full margin
    max_cost_factor: float = 10
    positive_weight: float = 2.0  # as in voc-release5
    rough_solve: tuple[int, float] = (2, 0.05)  # passes over the cache, and tolerance; more rounds follow
    final_solve: tuple[int, float] = (6, 0.02)
    epochs: int = 200  # warm starts need far fewer
    new_rows_a_pass: int = 1500  # bounds the solver's memory
    bias_feature: float = 4.0  # rows are centred, so this leaves the bias all but free

    # One box an object.
    vote_temperature: float = 0.2  # windows within about this score of the best share in its box
    overlap_range: tuple[float, float] = (0.4, 0.7)  # from lone objects to crowds
    crowding_quantile: float = 0.8  # of how far labelled boxes cover one another
    crowding_margin: float = 0.1  # detections overlap more than labels
    min_nesting: float = 0.2  # a smaller box inside another is more likely a distant object than a part
    nested_objects: float = 0.03  # share of labelled boxes that may hold another and lose confidence
    max_crowd: int = 500  # boxes of a photo that are compared

    # Cross-validation.
    folds: int = 4  # a fold's model has three quarters of the data, so it scores much as the final one
    min_scenes: int = 3  # that show a class; with fewer, an estimate is chance
    checked_places: int = 5_000_000  # photos are searched until this work is done
    checked_objects: int = 50  # or until the rarest class has so many
    checked_photos: tuple[int, int] = (40, 1500)
    kept_candidates: int = 50  # in a photo, and two more for each box; the rest are far below any threshold
    prior_curve: tuple[float, float] = (6.0, 2.5)  # slope and intercept of a class with no evidence
    prior_spread: float = 4.0  # how far the curve of all classes may stray from that
    class_spread: float = 1.5  # and one class's from theirs
    curve_pivot: float = -0.5  # about where thresholds fall; there, slope and height are nearly independent
    curve_widths: tuple[float, float] = (1.5, 0.6)  # of the slope and the height, in spreads
    min_slope: float = 0.5  # a higher score must stay a higher confidence
    rival_log_odds: float = -3.0  # weaker detections confuse nobody
    rival_share: float = 0.03  # of a class's objects; rarer mistakes and coincidences are chance
    min_threshold: float = 0.26  # above a quarter, only one of two claims on an object can pass
    threshold_prior_objects: int = 10  # a class with few objects stays near the threshold of all
    useful_recall: float = 0.1  # below it, the user is warned


HOG = Recipe()
# Colour changes at an object's outline, so templates are larger and see across it.
COLOUR = replace(HOG, template_cells=(47, 78), context_cells=1)
# A cell already sees its surroundings. A turned copy costs a run of the network, which hardly tells it from
# the original.
BACKBONE = replace(HOG, template_cells=(25, 64), tilts=(0.0, 0.0))


def recipe_for(features: Features) -> Recipe:
    """Other features with cells at two resolutions are taken to be like HOG, the rest like a backbone."""
    return COLOUR if features.name == "colour" else HOG if features.fine_ratio > 1 else BACKBONE
