"""The pretrained models that facespan knows by name. Listing them imports nothing heavy."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PublishedFile:
    url: str
    """Where its maker publishes it. A URL that ends in .bz2 is decompressed after the download."""
    sha256: str
    """The hash of the decompressed file."""
    megabytes: float
    """The size of the download."""

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2].removesuffix(".bz2")


@dataclass(frozen=True)
class ModelSpec:
    network: str
    """The import path of a class that implements `embedding.base.Network`."""
    files: tuple[PublishedFile, ...]
    """All that the model cannot run without, with the embedding network first."""
    is_euclidean: bool = False
    """Whether users compare its embeddings by their distance, and not by their dot product."""
    terms: str | None = None
    """The terms of a restrictive license. Such a model is used only on request."""


_DLIB_URL = "https://github.com/davisking/dlib-models/raw/fd81b6308a6a73d4ce08859eb2f4b628a21e27a2"

YUNET = PublishedFile(
    "https://github.com/ShiqiYu/libfacedetection.train/raw/"
    "dca340aa082c71081a68d17db8e58b33a58a914b/onnx/yunet_n_dynamic.onnx",
    "104ee26c71d5c270ce79a6b3dced91c91013260d29a6bf18f9296c5b8c4c2b12",
    0.3,
)
SFACE = PublishedFile(
    "https://huggingface.co/opencv/face_recognition_sface/resolve/main/"
    "face_recognition_sface_2021dec.onnx",
    "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
    38.7,
)
DLIB_RESNET = PublishedFile(
    f"{_DLIB_URL}/dlib_face_recognition_resnet_model_v1.dat.bz2",
    "55533b28a95800a551ba546ba62fe69625c7e95a7061c338adffead08719da30",
    21.4,
)
DLIB_LANDMARKS = PublishedFile(
    f"{_DLIB_URL}/shape_predictor_5_face_landmarks.dat.bz2",
    "c4b1e9804792707d3a405c2c16a80a20269e6675021f64a41d30fffafbc41888",
    5.7,
)
EDGEFACE = PublishedFile(
    "https://github.com/otroshi/edgeface/raw/ba955538e06a03249ce4f6a3217a1031b44b631f/"
    "checkpoints/edgeface_s_gamma_05.pt",
    "dc59abda2e8580399fd115a1eeb07e1f21156196db604b884407bcf0f17efb07",
    14.7,
)

MODELS = {
    "sface": ModelSpec("facespan.embedding.sface:SFace", (SFACE, YUNET)),
    "dlib": ModelSpec(
        "facespan.embedding.dlib_resnet:DlibResNet",
        (DLIB_RESNET, DLIB_LANDMARKS),
        is_euclidean=True,
    ),
    "edgeface": ModelSpec(
        "facespan.embedding.edgeface:EdgeFace",
        (EDGEFACE, YUNET),
        terms="EdgeFace is by the Idiap Research Institute, under CC BY-NC-SA 4.0 "
        "(https://creativecommons.org/licenses/by-nc-sa/4.0/). You may use it only for "
        "non-commercial purposes, must credit its makers, and must share adaptations alike.",
    ),
}
"""In order of preference, for a directory that holds several."""
UNRESTRICTED_MODELS = [name for name, spec in MODELS.items() if not spec.terms]
CUSTOM_MODEL = ModelSpec("facespan.embedding.onnx_network:OnnxNetwork", ())
"""The specification of a directory that `calibrate` wrote."""
DEFAULT_MODEL = "sface"
DEFAULT_EMBED_MODEL = "dlib"
"""What `embed` uses if no model is given. Users store its vectors, so this never changes."""


def list_files(name: str) -> list[PublishedFile]:
    """List the files that a download of this model fetches. YuNet is the detector of every
    model."""
    return [*dict.fromkeys([YUNET, *MODELS[name].files])]
