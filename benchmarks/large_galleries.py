"""Galleries of up to 100,000 photos: time, memory, and how long a reader waits for an erasure."""

import os
import subprocess
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import COMMAND, find_subjects, list_held_out, print_table, time_call, time_command

from facespan import Gallery
from facespan.models.store import open_model
from facespan.recognition.factory import create_encoder
from facespan.storage.database import open_writer
from facespan.storage.pictures import StoredFace
from facespan.storage.settings import Settings

SIZES = (100, 5), (100_000, 5)
"""Photos in all, and of each person."""


def create_gallery(path, faces, photos, photos_each):
    """Real faces and their features, stored again and again under new names. For timing."""
    encoder, stored = (
        create_encoder(open_model("sface")),
        [StoredFace.from_face(f, f.path) for f in faces],
    )
    features = [probe.record.tobytes() for probe in encoder.encode(faces)]
    with open_writer(path) as records:
        records.set_metadata("settings", asdict(Settings(model="sface")))
        records.reset_feature_cache(encoder.name, encoder.digest)
        for number in range(photos):
            if not number % photos_each:
                person = records.add_person(f"person {number // photos_each}")
            photo = records.add_photo(person, stored[number % len(faces)])
            records.get_feature_table(encoder.name).add(photo, features[number % len(faces)])
    return Gallery(path)


def measure_peak_megabytes(*arguments):
    """GNU time's figure: a child that Python starts would count its parent's memory."""
    command = ["/usr/bin/time", "--format=%M", *map(os.fspath, arguments)]
    return int(subprocess.run(command, capture_output=True).stderr.split()[-1]) / 1000


def measure_longest_wait(gallery, *command):
    """Of a reader that asks again and again while `command` runs."""
    waits, process = [], subprocess.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        waits.append(time_call(gallery.model, 1)[0])
    return max(waits)


def time_large_galleries(data):
    faces = [face for face in find_subjects(data, "lfw", "sface")[:1000] if face]
    probes = list_held_out(data, "lfw")[0][1000::20]

    def measure_row(photos, photos_each):
        with TemporaryDirectory() as directory:
            gallery = create_gallery(path := Path(directory) / "g", faces, photos, photos_each)
            answers = (gallery.identify, lambda photo: gallery.verify("person 3", photo))
            asking = [*COMMAND, "identify", path, probes[0]]
            return (
                f"{photos:,}",
                f"{photos // photos_each:,}",
                *(
                    1000 * np.median([time_call(lambda: answer(probe))[0] for probe in probes[:20]])
                    for answer in answers
                ),
                time_command(*asking),
                f"{measure_peak_megabytes(*asking):.0f}",
                time_command(*COMMAND, "remove", path, "person 1", repeats=1),
                measure_longest_wait(gallery, *COMMAND, "remove", path, "person 2"),
                time_command(*COMMAND, "enroll", path, probes[1], "--name", "new", repeats=1),
                f"{path.stat().st_size / 1e6:,.0f}",
            )

    header = [
        "Photos",
        "People",
        "`identify`, ms",
        "`verify`, ms",
        "Command, s",
        "Its memory, MB",
        "`remove`, s",
        "A reader's wait, s",
        "`enroll` one, s",
        "File, MB",
    ]
    print_table("Large galleries", header, (measure_row(*size) for size in SIZES))


SUITES = [time_large_galleries]
