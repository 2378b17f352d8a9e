"""Made-up group photos: Faces94's people, pasted into clutter."""

import numpy as np
from common import METHODS
from PIL import Image, ImageDraw, ImageFilter

from facespan import Gallery
from facespan.io.listing import list_dataset


def create_gallery_and_probes(data, path, method):
    """Faces94, with each person's first two photos enrolled."""
    entries = list_dataset(data / "faces94")
    seen = [entry.name for entry in entries]
    first = [entry for index, entry in enumerate(entries) if seen[:index].count(entry.name) < 2]
    gallery = Gallery(path, **METHODS[method])
    gallery.enroll_all(first)
    return gallery, [entry for entry in entries if entry not in first]


def generate_clutter(size, rng):
    image = Image.fromarray(rng.integers(0, 256, (24, 32, 3), np.uint8)).resize(size, Image.BICUBIC)
    draw = ImageDraw.Draw(image)
    for _ in range(400):
        corner = rng.random(2) * size
        shape = (draw.ellipse, draw.rectangle, draw.line)[rng.integers(3)]
        shape([*corner, *(corner + rng.random(2) * size[0] / 12)], tuple(rng.integers(0, 256, 3)))
    return image.filter(ImageFilter.GaussianBlur(1))


def paste(scene, path, center, zoom, angle):
    face = Image.open(path).convert("RGBA")
    face = face.resize((int(face.width * zoom), int(face.height * zoom)), Image.LANCZOS)
    face = face.rotate(angle, Image.BICUBIC, expand=True)
    scene.paste(face, (int(center[0] - face.width / 2), int(center[1] - face.height / 2)), face)


def write_video(probes, path, seconds):
    """720p, with two people at a time, and a cut to others every five seconds."""
    import av

    people = sorted({entry.name for entry in probes})
    backdrop = generate_clutter((1280, 720), np.random.default_rng(5))
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "veryfast"})
        stream.codec_context.width, stream.codec_context.height = backdrop.size
        for number in range(seconds * 25):
            scene = backdrop.copy()
            for side in (0, 1):
                name = people[(number // 125 * 2 + side) % len(people)]
                paths = [entry.path for entry in probes if entry.name == name]
                center = 300 + 500 * side + number % 125, 360 + 40 * np.sin(number / 20)
                paste(
                    scene, paths[number // 10 % len(paths)], center, 1.2, 10 * np.sin(number / 30)
                )
            container.mux(stream.encode(av.VideoFrame.from_image(scene)))
        container.mux(stream.encode())
