"""Every number that steers training, with its reason. A deformation model keeps its own in its file.

Sizes are square roots of box areas, overlaps are IoU, and scores are in units of the SVM's margin.
"""

from dataclasses import dataclass, replace

from pliant.features import Features
from pliant.features.backbones.backbone import Backbone
from pliant.refinement.heads import BACKBONE_WIDTHS


@dataclass(frozen=True)
class Recipe:
    method: str = "dictionary"  # the paper's; patches score higher on VOC, but are slower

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
    ample_photos: int = 1000  # fewer give too few negatives behind a stricter gate, so mining keeps these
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

    # The second stage. Sizes are in working pixels.
    second_stage: bool = False
    working_object_size: float = 56  # of the median object: seven cells of the proposer's finest level
    working_small_size: float = 12  # the smallest tenth of the objects get this, whatever it costs
    working_image_size: tuple[float, float] = (352, 768)  # fewer lose large objects' detail; more cost time
    free_zoom: float = 1.3  # an image is not enlarged beyond this just because it is small
    max_zoom: float = 2.0  # beyond it there is nothing more to see
    share_preference: float = 0.02  # in doubt, objects keep their share of the image rather than their pixels
    known_sizes: tuple[float, float] = (14, 200)  # the pretrained heads find at least these
    fitted_squares: int = 12  # the templates' PCA needs few cells
    fitted_side: int = 256

    # Its schedule.
    rounds: float = 24  # for the usual set, in about a fifth of the time that a nano YOLO is fine-tuned for
    usual_photos: int = 50
    rounds_power: tuple[float, float] = (0.2, 0.75)  # of the number of photos, for fewer and for more
    usual_pixels: float = 400_000
    area_power: float = 0.6  # larger images hold more to learn
    area_range: tuple[float, float] = (0.15, 1.3)
    photos_a_round: int = 64  # they are held in memory together
    proposer_steps: int = 42  # in a round; the two heads then take about equally long
    pixels_a_step: int = 160_000  # small batches: steps count for more than their noise
    proposer_rate: float = 0.0018  # twice as much undoes the pretraining
    proposer_momentum: float = 0.8
    crops_a_round: int = 900
    kept_crops: int = 40_000  # 220 MB
    crops_a_step: int = 192
    epochs_a_round: float = 0.25  # old crops are seen again for a twentieth of the cost of new ones
    closing_epochs: tuple[float, float] = (1, 2)  # before the estimate, and at the end
    dropout: float = 0.4  # of the summary, or the refiner learns its few objects by heart
    refiner_rate: float = 0.004
    refiner_momentum: float = 0.9
    refiner_decay: float = 0.1
    deviation_floor: float = 0.2  # of the mean one, so that a nearly constant value is not blown up
    warm_up_steps: int = 10  # until the optimiser knows the gradients' sizes
    decay_share: float = 0.6  # of the steps, at the end, in which the rate falls
    held_out_share: float = 0.6  # of the rounds, which the held-out photos sit out
    held_out_pace: float = 0.25  # the rate falls to this share first, or its noise would lower the estimate
    held_out_weight: float = 2.0  # afterwards they are drawn more often, to catch up
    max_held_out: int = 400  # enough for an estimate
    max_held_out_share: float = 0.5  # if one scene is most of the photos, too few would be left
    effort_again: tuple[float, float] = (0.5, 0.25)  # of the rounds, with `start`: new classes, known ones
    min_held_out: int = 4  # of photos that `start` never saw; fewer would give an estimate by chance
    proposer_loss: tuple[float, float] = (1, 1)  # the focus on large errors, and the weight of the box
    refiner_box_weight: float = 2
    box_share: float = 0.35  # the proposer's, until held-out photos show better
    box_share_pull: float = 0.4  # towards it, in IoU: about what four objects weigh
    box_share_overlap: float = 0.4  # a candidate that overlaps an object less is on something else

    # What it sees.
    tile_sides: tuple[int, int] = (224, 352)
    tile_in_objects: float = 1.5  # of the size of nearly the largest
    tile_quantile: float = 0.9  # the largest few would make every tile costly
    tiles_on_objects: float = 0.7  # the rest lie anywhere, and teach the background
    tile_overhang: float = 0.08
    zoom_spread: float = 0.35  # logarithms
    stretch_spread: float = 0.07
    # Of saturation, contrast, brightness and tint.
    colour_spreads: tuple[float, float, float, float] = (0.25, 0.18, 0.04, 0.03)
    class_balance: float = 0.5  # 1 would draw every class equally often
    crowd_balance: float = 0.3  # and every photo
    min_visible: float = 0.4  # an object that is cut to less is neither found nor missed
    close_crops: float = 0.05  # users also give photos that are cropped to their object
    close_margin: float = 0.25
    turned_photos: float = 0.6  # with `rotate`; the boxes of the others are tighter
    box_spreads: tuple[float, float] = (0.02, 0.25)  # from a proposer's best boxes to a template's worst
    box_moves: tuple[float, float] = (0.7, 1.2)  # of the spread: sizes err more than middles
    mined_crops: float = 0.5  # the refiner's job is the proposer's mistakes
    random_crops: float = 0.05
    min_mined_score: float = 0.03
    mined_a_tile: int = 12
    same_mined: float = 0.5  # closer boxes would be the same crop
    mined_hit: float = 0.6
    mined_hit_weight: float = 0.3  # labelled boxes already show the objects
    mined_rounds: int = 10  # the proposer soon stops making mistakes on the photos that it learns from
    symmetry_objects: int = 96
    min_symmetry_objects: int = 8
    has_an_up: float = 0.8  # the share of objects that must agree on it; chance is a half


HOG = Recipe()
# Colour changes at an object's outline, so templates are larger and see across it.
COLOUR = replace(HOG, template_cells=(47, 78), context_cells=1)
# A cell already sees its surroundings. A turned copy costs a run of the network, which hardly tells it from
# the original.
BACKBONE = replace(HOG, template_cells=(25, 64), tilts=(0.0, 0.0))
# Templates are one witness of three, on the maps of one pass: small ones, briefly trained, do as well.
TWO_STAGES = replace(
    BACKBONE,
    second_stage=True,
    template_cells=(12, 25),
    root_rounds=1,
    model_rounds=1,
    last_mining_rounds=3,
    places_a_round=100_000,
    min_visits=10,
    max_visits=24,
    max_repeats=1,
    stock_scenes=0,
    max_first_examples=100,
    max_positives=150,
    max_components=2,
    cached_windows=(300, 1000),
    cached_an_example=5,
    near_ranks=(0, 4),
    final_solve=(3, 0.05),
    folds=3,
    # The raw scores are log-odds already.
    prior_curve=(1.6, 0.3),
    prior_spread=0.8,
    class_spread=0.4,
)


def recipe_for(features: Features, second_stage: bool = False) -> Recipe:
    """Other features with cells at two resolutions are taken to be like HOG, the rest like a backbone."""
    if second_stage and isinstance(features, Backbone) and features.network.widths == BACKBONE_WIDTHS:
        return TWO_STAGES
    return COLOUR if features.name == "colour" else HOG if features.fine_ratio > 1 else BACKBONE
