"""Face detection, beside OpenCV's YuNet."""

import csv
from collections import defaultdict
from functools import partial
from itertools import starmap
from types import SimpleNamespace

import cv2
import numpy as np
import peer
from common import METHODS, create_method_finder, print_table

from training.datasets import list_photos, select_subject


def measure_detection(data):
    """Every second scene was used for tuning, so the rest is also given apart."""
    boxes = defaultdict(list)
    with (data / "scenes/boxes.csv").open() as file:
        for name, *box in [*csv.reader(file)][1:]:
            boxes[name].append(np.reshape([*map(int, box)], (2, 2)).mean(axis=0))
    crowded, empty = (sorted((data / "scenes" / name).iterdir()) for name in ("faces", "empty"))

    def find_with_peer(path, threshold):
        rows = peer.detect_faces(cv2.imread(path), 1, threshold)
        return [SimpleNamespace(box=(*row[:2], *(row[:2] + row[2:4]))) for row in rows]

    def measure_detector(title, find):
        hits = [
            [select_subject(faces, center) is not None for center in boxes[path.name]]
            for path, faces in zip(crowded, map(find, crowded), strict=True)
        ]
        rates = (f"{100 * np.concatenate(part).mean():.1f}" for part in (hits, hits[1::2]))
        heads = np.mean([*map(bool, map(find, list_photos(data, "umist")[0]))])
        photos = [*sorted((data / "groups").iterdir())]
        false_count, group_count = (sum(map(len, map(find, paths))) for paths in (empty, photos))
        return title, *rates, false_count, f"{100 * heads:.1f}", group_count

    detectors = {method: create_method_finder(method).find_faces for method in METHODS}
    detectors |= {f"OpenCV at {t}": partial(find_with_peer, threshold=t) for t in (0.9, 0.8)}
    header = ["Scenes' faces, %", "Held-out scenes, %", f"False faces in {len(empty)} empty scenes"]
    header += ["UMIST's heads, %", "Of 18 in the group photos"]
    print_table("Faces found", ["", *header], starmap(measure_detector, detectors.items()))


SUITES = [measure_detection]
