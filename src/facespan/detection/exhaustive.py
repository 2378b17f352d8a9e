"""A search that would rather report a false face than miss one."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from PIL import Image, ImageOps

from facespan._core.geometry import OrientedBox
from facespan._core.threads import map_threads
from facespan.detection.yunet import YuNetDetector

_MIN_SCORE = 0.4
"""YuNet's own score. Chosen on every second scene of CMU+MIT."""
_MIN_DIAGONAL_SCORE = 0.8
"""The empty corners of a diagonally rotated tile give false faces with lower scores."""
_ROTATIONS = range(0, 360, 45)
_TILE_SIDE, _TILE_OVERLAP = 1280, 128
"""A face that is wider than the overlap is also found whole at a smaller scale."""
_MAX_ENLARGED_PIXELS = 1_000_000
"""A photo up to this size is also searched at twice its size."""
_MIN_LEVEL_SIDE = 96


def find_possible_faces(detector: YuNetDetector, image: Image.Image) -> list[OrientedBox]:
    """Search an octave pyramid in eight rotations. A face may get several boxes."""
    image = ImageOps.autocontrast(image.convert("RGB"), preserve_tone=True)

    def search_tile(job: tuple[tuple[Image.Image, int, int], int]) -> list[OrientedBox]:
        (level, left, top), rotation = job
        right, bottom = min(left + _TILE_SIDE, level.width), min(top + _TILE_SIDE, level.height)
        rotated = level.crop((left, top, right, bottom)).rotate(
            rotation, Image.Resampling.BILINEAR, expand=True
        )
        center, boxes = OrientedBox((left + right) / 2, (top + bottom) / 2, 0, rotation), []
        min_score = _MIN_DIAGONAL_SCORE if rotation % 90 else _MIN_SCORE
        for box in detector.search_level(rotated, min_score):
            moved = center.translate(box.x - rotated.width / 2, box.y - rotated.height / 2)
            box = replace(box, x=moved.x, y=moved.y).rotate(rotation)
            boxes.append(box.scale(max(image.size) / max(level.size)))
        return boxes

    jobs = product(_list_tiles(image), _ROTATIONS)
    return [box for boxes in map_threads(search_tile, jobs) for box in boxes]


def _list_tiles(image: Image.Image) -> Iterator[tuple[Image.Image, int, int]]:
    levels = [image]
    while max(levels[-1].size) >= 2 * _MIN_LEVEL_SIDE:
        levels.append(levels[-1].reduce(2))
    if image.width * image.height <= _MAX_ENLARGED_PIXELS:
        levels.append(ImageOps.scale(image, 2, Image.Resampling.BILINEAR))
    step = _TILE_SIDE - _TILE_OVERLAP
    for level in levels:
        starts = (range(0, max(length - _TILE_OVERLAP, 1), step) for length in level.size)
        yield from ((level, left, top) for left, top in product(*starts))
