"""An exported file beside `detect`: AP50, and CPU time on one thread, from decoded pixels.

python benchmarks/export.py MODEL DATA
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime

import pliant
from pliant.io.images import read_image


class Exported:
    """Enough of a detector for `pliant.evaluate`. AP ranks every candidate, so the file keeps them all."""

    def __init__(self, detector):
        self.detector, self.seconds, self.own = detector, [], []
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        with tempfile.TemporaryDirectory() as folder:
            pliant.export(detector, Path(folder, "model.onnx"), min_confidence=0)
            self.session = onnxruntime.InferenceSession(Path(folder, "model.onnx"), options)

    def __getattr__(self, name):
        return getattr(self.detector, name)

    def detect(self, image, **options):
        pixels, start = read_image(image), time.process_time()
        boxes, confidences, classes = self.session.run(None, {"image": pixels})
        middle = time.process_time()
        self.own.append(self.detector.detect(pixels, **options))
        self.seconds.append((middle - start, time.process_time() - middle))
        zeros = np.zeros(len(boxes), int)
        return pliant.Detections(
            boxes=boxes.astype(float),
            labels=np.array(self.classes)[classes],
            scores=confidences,
            confidences=confidences,
            components=zeros,
            mirrored=zeros > 0,
            deformations=zeros,
            angles=zeros,
            image_size=pixels.shape[1::-1],
        )


def main(model, data):
    detector = pliant.load(model)
    exported = Exported(detector)
    file_ap = 100 * pliant.evaluate(exported, data, jobs=1).mean_ap
    exported.detect = lambda image, **options: exported.own.pop(0)  # what `detect` found while it was timed
    own_ap = 100 * pliant.evaluate(exported, data, jobs=1).mean_ap
    file_time, own_time = 1000 * np.mean(exported.seconds[1:], axis=0)  # the first loads the network
    print(f"AP50: detect {own_ap:.1f}, the file {file_ap:.1f}")
    print(f"ms an image: detect {own_time:.0f}, the file {file_time:.0f} ({file_time / own_time:.2f} times)")


if __name__ == "__main__":
    main(*sys.argv[1:])
