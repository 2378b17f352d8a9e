"""OpenCV's YuNet and SFace, as a whole program with one process for each core.

    peer.py KNOWN.npy ZOOM THRESHOLD PATH…

Faces are detected in a copy at ZOOM, and cut from the photo itself. A video's frames are sampled
as facespan samples them.
"""

import os
import sys
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np

YUNET, SFACE = "face_detection_yunet_2023mar.onnx", "face_recognition_sface_2021dec.onnx"
VIDEO_STEP = 0.4


@cache
def load_networks():
    cv2.setNumThreads(1)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    directory = Path(os.environ["FACESPAN_MODELS"])
    detector = cv2.FaceDetectorYN.create(directory / YUNET, "", (320, 320))
    return detector, cv2.FaceRecognizerSF.create(directory / SFACE, "")


def detect_faces(image, zoom, threshold):
    """A row for each face: its box, its landmarks and its score."""
    detector = load_networks()[0]
    if zoom != 1:
        image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_LINEAR)
    detector.setInputSize(image.shape[1::-1])
    detector.setScoreThreshold(threshold)
    rows = detector.detect(image)[1]
    return np.empty((0, 15)) if rows is None else rows / np.float32([*[zoom] * 14, 1])


def embed_face(image, row):
    recognizer = load_networks()[1]
    vector = recognizer.feature(recognizer.alignCrop(image, row))[0]
    return vector / np.linalg.norm(vector)


def embed_subject(photo):
    """Of the face at the centre, or zeros. Padding and a low threshold help it on tight crops."""
    image = cv2.imread(photo) if isinstance(photo, Path) else np.dstack([photo] * 3)
    margin = max(image.shape) // 4
    image = cv2.copyMakeBorder(image, *[margin] * 4, cv2.BORDER_CONSTANT)
    rows = detect_faces(image, min(1, 384 / max(image.shape)), 0.5)
    if not len(rows):
        return np.zeros(128, np.float32)
    offsets = rows[:, :2] + rows[:, 2:4] / 2 - np.divide(image.shape[1::-1], 2)
    return embed_face(image, rows[np.linalg.norm(offsets, axis=1).argmin()])


def identify_faces(photo):
    image = cv2.imread(photo) if isinstance(photo, str) else photo
    rows = detect_faces(image, float(sys.argv[2]), float(sys.argv[3]))
    return [int((KNOWN @ embed_face(image, row)).argmax()) for row in rows]


def read_frames(path):
    video, number = cv2.VideoCapture(path), 0
    while video.grab():
        if number % round(VIDEO_STEP * video.get(cv2.CAP_PROP_FPS)) == 0:
            yield video.retrieve()[1]
        number += 1


if __name__ == "__main__":
    KNOWN, paths = np.load(sys.argv[1]), sys.argv[4:]
    with get_context("fork").Pool() as pool:
        photos = read_frames(paths[0]) if paths[0].endswith(".mp4") else paths
        for results in pool.imap(identify_faces, photos):
            for client in results:
                print(client)
