"""Figures 1 to 6 of the paper, from trained models."""

import numpy as np
from matplotlib.figure import Figure
from voc_study import Study

import pliant
from pliant.deformation.dictionary import Basis
from pliant.deformation.flow import spread
from pliant.deformation.matching import match_blocks
from pliant.io.images import read_image
from pliant.numerics import boxes
from pliant.report.flow_colours import colour_flow


def side_view(detector: pliant.Detector, label: str):
    """The class's widest component."""
    return detector.models[detector.classes.index(label)].components[0]


def sheet(rows: list[list[tuple[str, np.ndarray]]]) -> Figure:
    across = max(map(len, rows))
    figure = Figure((2.4 * across, 1.9 * len(rows)), layout="constrained")
    for row, pictures in enumerate(rows):
        for column, (title, picture) in enumerate(pictures):
            axes = figure.add_subplot(len(rows), across, row * across + column + 1)
            axes.imshow(picture)
            axes.set_title(title, fontsize=9)
            axes.set_axis_off()
    return figure


def deformed(component, title: str) -> list[tuple[str, np.ndarray]]:
    return [
        (f"{title} {at}", component.features.render(one)) for at, one in enumerate(component.deformed()[:5])
    ]


def sampled_parts(component, random: np.random.Generator) -> np.ndarray:
    """The parts, each moved with a probability that falls with the move's cost."""
    rows, columns = (2 * side + 8 for side in component.shape)
    template, moves = np.zeros((rows, columns, component.root.shape[2])), np.arange(-4, 5)
    for part, anchor, costs in zip(component.parts, component.anchors, component.costs, strict=True):
        odds = np.exp(-10 * costs.reshape(2, 2) @ [moves**2, moves])
        x, y = anchor + 4 + [random.choice(moves, p=one / one.sum()) for one in odds]
        template[y : y + part.shape[0], x : x + part.shape[1]] += part
    return component.features.render(template)


def one_example(study: Study, component) -> Figure:
    features, shape, crops, pictures = component.features, component.fine.shape[:2], [], []
    for sample in study.training:
        for box in sample.boxes[(sample.labels == "bicycle") & (sample.poses == "Left") & ~sample.truncated]:
            if boxes.sizes(box) > 100:
                pixels = read_image(sample.path)
                crops.append(features.sample(features.prepare(pixels), tuple(box), *shape))
                pictures.append(pixels[int(box[1]) : int(box[3]), int(box[0]) : int(box[2])].copy())
    whitened = features.whitening.whiten(np.stack(crops))
    mean = whitened.mean(axis=0)
    flows = match_blocks(mean, whitened)
    basis = Basis.of(flows, 5)
    coefficients = basis.coefficients(flows)
    at = np.linalg.norm(coefficients, axis=1).argmax()
    smooth = basis.flows(coefficients)[at]
    top = [("Example", pictures[at]), ("Its WHO features", features.render(whitened[at]))]
    top.append(("The mean, deformed", features.render(spread(mean, smooth))))
    bottom = [("The mean", features.render(mean)), ("Block matching", colour_flow(flows[at], 2))]
    return sheet([top, [*bottom, ("Projected on 5 bases", colour_flow(smooth, 2))]])


def flows_of(component) -> Figure:
    flows = [(f"Flow {at}", colour_flow(flow, 2)) for at, flow in enumerate(component.flows)]
    return sheet(
        [[(f"Basis {at}", colour_flow(one)) for at, one in enumerate(component.bases)], flows[:5], flows[5:]]
    )


def curves(study: Study) -> Figure:
    figure = Figure((9, 4), layout="constrained")
    for axes, label in zip(figure.subplots(1, 2), ("car", "person"), strict=True):
        axes.plot(*study.curve("dictionary", label), "tab:red", label="dictionary")
        axes.plot(*study.curve("dpm", label), "tab:blue", label="DPM")
        axes.set(title=label, xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1))
        axes.legend()
    return figure


def draw_figures(study: Study, with_common_basis: pliant.Detector) -> None:
    dictionary, random = study.model("dictionary"), np.random.default_rng(0)
    bicycle, parts = side_view(dictionary, "bicycle"), side_view(study.model("dpm"), "bicycle")
    figures = [
        sheet(
            [
                [(f"DPM sample {at}", sampled_parts(parts, random)) for at in range(5)],
                deformed(bicycle, "Flow"),
            ]
        ),
        one_example(study, bicycle),
        flows_of(bicycle),
        flows_of(side_view(with_common_basis, "bicycle")),
        sheet([deformed(side_view(dictionary, label), label) for label in ("bicycle", "car", "horse")]),
        curves(study),
    ]
    for number, figure in enumerate(figures, 1):
        figure.savefig(study.work / f"figure{number}.png", dpi=80)
        print(study.work / f"figure{number}.png")
