"""Random file operations, decisions, undos and kills, against a model of what the user decided.

Names are drawn at random, so recognition cannot make up for an annotation that was lost.
"""

import multiprocessing
import os
import shutil
from itertools import count
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import Phase, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from PIL import Image

import facespan as fs
from facespan.library.snapshot import LibrarySnapshot
from facespan.models.store import Model
from facespan.recognition.calibration.model import load_calibration
from facespan.storage.database import open_reader

PEOPLE, NAMES = (1, 4, 6), ("Ada", "Bo", "Cy")
CHOICES = st.integers(0, 59)
KILL_SCRIPT = """
import os, facespan
from facespan.storage import database

def connect(path, connect=database._connect):
    connection = connect(path)
    connection.set_trace_callback(count_write)
    return connection

def count_write(statement):
    global remaining
    if statement.startswith(("INSERT", "UPDATE", "DELETE", "DROP", "COMMIT")):
        if (remaining := remaining - 1) < 0:
            os._exit(9)

database._connect = connect
getattr(facespan.Gallery(path), method)(*arguments)
"""


class Decision(NamedTuple):
    name: str | None = None
    rejections: int = 0
    is_ignored: bool = False


class LibraryMachine(RuleBasedStateMachine):
    """A picture is (person, photo number). `decisions` has None for one that is erased."""

    def __init__(self, directory, portrait, kill_points):
        super().__init__()
        self.root, self.portrait = Path(mkdtemp(dir=directory)).resolve(), portrait
        self.kill_points, self.numbers = kill_points, count()
        (album := self.root / "album").mkdir()
        self.album, self.is_scanned = album, False
        self.unused = [(person, number) for number in range(10) for person in PEOPLE]
        self.files, self.deleted, self.decisions, self.history = {}, [], {}, []
        self.gallery = fs.Gallery(self.root / "g")
        for _ in range(9):
            self.write_picture(self.create_name())
        self.scan()

    def create_name(self):
        return f"{next(self.numbers)}.jpg"

    def write_picture(self, name):
        self.files[name] = picture = self.unused.pop(0)
        self.portrait(*picture).save(self.album / name, quality=95)
        self.is_scanned = False

    def choose_file(self, choice):
        self.is_scanned = False
        return self.album / sorted(self.files)[choice % len(self.files)]

    def read_faces(self):
        """The id and the decision of each indexed file's face, by the file's name."""
        self.gallery.groups()
        faces = LibrarySnapshot.read(self.gallery.path, load_calibration(Model("sface")))
        with open_reader(self.gallery.path) as records:
            names = records.read_people()
        indices = faces.select_ids(faces.ids.tolist())
        return {
            Path(row.path).name: (row, Decision(names.get(a.person), a.rejections, a.is_ignored))
            for rows, a in zip(
                faces.describe_faces(indices, indices), faces.annotations, strict=True
            )
            for row in rows
            if Path(row.path).parent == self.album
        }

    def compare(self, decisions):
        expected = {
            name: decisions.get(picture, Decision()) for name, picture in self.files.items()
        }
        actual = {name: decision for name, (_, decision) in self.read_faces().items()}
        return {(k, v) for k, v in expected.items() if v} ^ actual.items()

    def call(self, data, method, *arguments):
        """Returns whether it ran to its end, in this process or in one that may be killed."""
        remaining = data.draw(self.kill_points)
        note(f"{method}{arguments}")
        if remaining is None:
            getattr(self.gallery, method)(*arguments)
            return True
        variables = {"path": self.gallery.path, "method": method, "arguments": arguments}
        script = f"import os; os.environ.update({dict(os.environ)!r})\n{KILL_SCRIPT}"
        process = multiprocessing.get_context("forkserver").Process(
            target=exec, args=(script, variables | {"remaining": remaining})
        )
        process.start()
        process.join()
        assert process.exitcode in (0, 9)
        return process.exitcode == 0

    def decide(self, data, changes, method, *arguments):
        """After a kill, either all of the change holds or none of it."""
        changed = self.decisions | changes
        if self.call(data, method, *arguments) or self.compare(self.decisions):
            self.history.append(self.decisions)
            self.decisions = changed
            return True
        return False

    def choose_face(self, choice):
        faces = self.read_faces()
        name = sorted(faces)[choice % len(faces)]
        return self.files[name], *faces[name]

    def can_edit(self):
        return len(self.files) > 3 and self.unused

    def can_decide(self):
        return self.is_scanned and len(self.read_faces()) > 1

    @precondition(can_edit)
    @rule(choice=CHOICES, edits=st.sets(st.sampled_from(["move", "save", "rate"]), min_size=1))
    def edit_file(self, choice, edits):
        path = self.choose_file(choice)
        if "save" in edits:
            Image.open(path).save(path, quality=70 + choice // 2)
        if "rate" in edits:
            path.write_bytes(b"\xff\xd8\xff\xfe\0\3*" + path.read_bytes()[2:])
        if "move" in edits:
            self.files[name := self.create_name()] = self.files.pop(path.name)
            path.rename(self.album / name)

    @precondition(can_edit)
    @rule(choice=CHOICES, action=st.sampled_from(["add", "overwrite", "copy", "delete", "restore"]))
    def replace_file(self, choice, action):
        path = self.choose_file(choice)
        if action in ("add", "overwrite"):
            self.write_picture(self.create_name() if action == "add" else path.name)
        elif action == "copy":
            self.files[name := self.create_name()] = self.files[path.name]
            shutil.copy(path, self.album / name)
        elif action == "delete":
            self.deleted.append((self.files.pop(path.name), path.read_bytes()))
            path.unlink()
        elif self.deleted:
            self.files[name := self.create_name()], content = self.deleted.pop()
            (self.album / name).write_bytes(content)

    @precondition(lambda self: self.is_scanned)
    @rule()
    def rename_album(self):
        self.album = self.album.rename(self.root / f"album {next(self.numbers)}")
        self.is_scanned = False

    @precondition(lambda self: self.is_scanned)
    @rule()
    def unplug_disk(self):
        self.album.rename(self.root / "unplugged")
        self.gallery.scan()
        assert not self.compare(self.decisions)
        (self.root / "unplugged").rename(self.album)

    @precondition(lambda self: not self.is_scanned)
    @rule(data=st.data())
    def scan_album(self, data):
        self.call(data, "scan", self.album)
        self.scan()

    def scan(self):
        assert not self.gallery.scan(self.album).errors
        self.is_scanned = True

    @precondition(can_decide)
    @rule(data=st.data(), choice=CHOICES, name=st.sampled_from(NAMES), is_group=st.booleans())
    def name_faces(self, data, choice, name, is_group):
        picture, row, _ = self.choose_face(choice)
        group = next((g for g in self.gallery.groups() if is_group and g.number == row.group), None)
        pictures = [self.files[Path(f.path).name] for f in group.faces] if group else [picture]
        old = {key: self.decisions.get(key, Decision()) for key in pictures}
        # A new enrolment restores the erased faces of that person, which other tests cover.
        is_erased = any(k[0] == picture[0] and not v for k, v in self.decisions.items())
        if not is_erased and any(decision.name != name for decision in old.values()):
            changes = {key: Decision(name, value.rejections) for key, value in old.items()}
            target = ("name", group.number) if group else ("name_face", row.id)
            self.decide(data, changes, *target, name)

    @precondition(can_decide)
    @rule(data=st.data(), choice=CHOICES)
    def reject_face(self, data, choice):
        picture, row, decision = self.choose_face(choice)
        if row.group or decision.name:
            self.decide(data, {picture: Decision(None, decision.rejections + 1)}, "reject", row.id)

    @precondition(can_decide)
    @rule(data=st.data(), choice=CHOICES)
    def ignore_group(self, data, choice):
        _, row, decision = self.choose_face(choice)
        if row.group and not decision.is_ignored:
            faces = self.read_faces().items()
            changes = {
                self.files[k]: d._replace(is_ignored=True)
                for k, (r, d) in faces
                if r.group == row.group
            }
            self.decide(data, changes, "ignore", row.group)

    @precondition(can_decide)
    @rule(data=st.data(), choice=CHOICES, new_name=st.sampled_from([None, *NAMES]))
    def rename_person(self, data, choice, new_name):
        if (name := self.choose_face(choice)[2].name) and name != new_name:
            changes = {
                k: v._replace(name=new_name)
                for k, v in self.decisions.items()
                if v and v.name == name
            }
            self.decide(
                data,
                changes,
                *(("rename", name, new_name) if new_name else ("unname_person", name)),
            )

    @precondition(can_decide)
    @rule(data=st.data(), choice=CHOICES)
    def erase_person(self, data, choice):
        """Which unnamed faces go with the person depends on recognition, so the library says."""
        if choice % 3 or not (name := self.choose_face(choice // 3)[2].name):
            return
        faces, library = self.read_faces(), self.gallery.open_library()
        anchors, snapshot = library.select_for_erasure([name]), library._faces
        ids = snapshot.ids[np.isin(snapshot.anchors, anchors)]
        erased = {self.files[key] for key, (row, _) in faces.items() if row.id in ids}
        assert {self.decisions.get(picture, Decision()).name for picture in erased} <= {name, None}
        erased |= {key for key, value in self.decisions.items() if value and value.name == name}
        if self.decide(data, dict.fromkeys(erased), "remove", name):
            self.history.clear()

    @precondition(lambda self: self.is_scanned and self.history)
    @rule(data=st.data())
    def undo_change(self, data):
        is_visible = self.compare(self.history[-1])
        if not is_visible:
            self.gallery.undo_change()
        if not is_visible or self.call(data, "undo_change") or self.compare(self.decisions):
            self.decisions = self.history.pop()

    @precondition(lambda self: self.is_scanned)
    @invariant()
    def check_decisions(self):
        assert not self.compare(self.decisions)
        for name in {decision.name for decision in self.decisions.values() if decision} - {None}:
            actual = {self.files[Path(face.path).name] for face in self.gallery.find(name)}
            for picture in self.files.values():
                decided = (self.decisions.get(picture) or Decision()).name
                assert not decided or (picture in actual) == (decided == name)


@pytest.mark.parametrize(
    "example_count, kill_points",
    [
        (3, st.none()),
        pytest.param(12, st.integers(0, 16) | st.none(), marks=pytest.mark.slow, id="killed"),
    ],
)
def test_no_decision_is_lost_or_misassigned(models, portrait, tmp_path, example_count, kill_points):
    multiprocessing.set_forkserver_preload(["facespan.gallery.gallery", "facespan.library.library"])
    example_count = int(os.environ.get("FACESPAN_TEST_EXAMPLES", example_count))
    run_state_machine_as_test(
        lambda: LibraryMachine(tmp_path, portrait, kill_points),
        settings=settings(
            max_examples=example_count, stateful_step_count=40, phases=[Phase.generate]
        ),
    )
