"""A gallery of ORL's faces and a group photo, for the demo of the page."""

from pathlib import Path

from PIL import Image

from facespan.gallery.gallery import Gallery
from facespan.io.orl import load_orl
from facespan.recognition.methods import BUILT_IN

_PEOPLE, _PHOTOS = 24, 3
_GROUP = ((1, 4), (4, 5), (35, 0), (9, 6), (11, 4), (38, 2))
"""(person, photo). None of these photos is enrolled, and two are of strangers."""
_CELL, _ZOOM, _BACKDROP = (220, 240), 1.5, 58


def create_demo_gallery(directory: Path) -> tuple[Path, Path]:
    """Returns the gallery and the photo. The gallery also takes ordinary photos and a camera."""
    orl = load_orl()
    photos = [_create_portrait(Image.fromarray(image)) for image in orl.images]
    enrolled = [10 * person + photo for person in range(_PEOPLE) for photo in range(_PHOTOS)]
    gallery = Gallery(directory / "orl.gallery", method=BUILT_IN)
    gallery.enroll_all((photos[index], orl.labels[index]) for index in enrolled)
    group = Image.new("L", (3 * _CELL[0], 2 * _CELL[1]))
    for index, (person, photo) in enumerate(_GROUP):
        group.paste(photos[10 * person + photo], (index % 3 * _CELL[0], index // 3 * _CELL[1]))
    group.save(sample := directory / "group.jpg", quality=92)
    return gallery.path, sample


def _create_portrait(crop: Image.Image) -> Image.Image:
    face = crop.resize([round(_ZOOM * side) for side in crop.size], Image.Resampling.BICUBIC)
    portrait = Image.new("L", _CELL, _BACKDROP)
    portrait.paste(face, ((_CELL[0] - face.width) // 2, (_CELL[1] - face.height) // 2))
    return portrait
