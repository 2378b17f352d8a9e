"""Photos in a request: its whole body, or the files of a form."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request
from starlette.datastructures import FormData

from facespan._core.embedding import Embedding
from facespan._core.errors import InputError, truncate_text
from facespan.io.embeddings import expand_embeddings
from facespan.io.sources import Photo, PhotoBytes
from facespan.models.store import is_model_identifier
from facespan.server.parameters import check_keys

MAX_FILES = 10_000
_FORM = "multipart/form-data"


@dataclass(frozen=True)
class Upload:
    files: dict[str, list[PhotoBytes]]
    fields: dict[str, str]

    def get_photos(self, key: str = "photo") -> list[PhotoBytes]:
        if not self.files.get(key):
            body = ", or as the body" * (key == "photo")
            raise InputError(f"Expected a photo as the form's file `{key}`{body}")
        return self.files[key]

    def get_photo(self, key: str = "photo") -> PhotoBytes:
        if len(photos := self.get_photos(key)) > 1:
            raise InputError(f"Expected one file as `{key}`, got {len(photos)}")
        return photos[0]

    def list_sources(self, key: str = "photo") -> list[Photo]:
        """Return one person's photos, with each JSON body replaced by its embeddings."""
        return _check_models(expand_embeddings(self.get_photos(key), is_one_person=True))

    def expand_photo(self, key: str = "photo") -> list[Photo]:
        """Return the one photo, or the embeddings of a JSON body."""
        return _check_models(expand_embeddings([self.get_photo(key)]))

    def get_source(self, key: str = "photo") -> Photo:
        if len(sources := self.expand_photo(key)) > 1:
            raise InputError(f"Expected one embedding, got {len(sources):,}")
        return sources[0]

    def get_text(self, key: str, in_query: str | None) -> str:
        if (text := self.fields.get(key, in_query)) is None:
            raise InputError(f"Expected `{key}`, in the query or the form")
        return text


def _check_models(sources: list[Photo]) -> list[Photo]:
    """A request names a model, and never a directory of the server's."""
    for source in sources:
        if isinstance(source, Embedding) and not is_model_identifier(source.model):
            raise InputError(f"There is no model {truncate_text(source.model)!r}")
    return sources


async def _read_upload(request: Request) -> Upload:
    # Any other type is a photo, since curl labels a raw body as a form by default.
    if not request.headers.get("content-type", "").lower().startswith(_FORM):
        body = await request.body()
        return Upload({"photo": [PhotoBytes(body)]} if body else {}, {})
    upload = Upload({}, {})
    async with request.form(max_files=MAX_FILES) as form:
        _check_form(request, form)
        for key, value in form.multi_items():
            if isinstance(value, str):
                upload.fields[key] = value
            else:
                upload.files.setdefault(key, []).append(
                    PhotoBytes(await value.read(), value.filename)
                )
    return upload


def _check_form(request: Request, form: FormData) -> None:
    """Check the form against `describe_body`. A field may not repeat a query parameter."""
    content = request.scope["route"].openapi_extra["requestBody"]["content"]
    declared = content[_FORM]["schema"]["properties"]
    files = [key for key, schema in declared.items() if "format" in schema]
    keys = [key for key, _ in form.multi_items()]
    check_keys("form field", [*keys, *request.query_params.keys() & keys], declared, files)
    for key, value in form.multi_items():
        if isinstance(value, str) == (key in files):
            raise InputError(f"Expected {'a file' if key in files else 'text'} as `{key}`")


Uploaded = Annotated[Upload, Depends(_read_upload)]


def describe_body(*files: str, fields: tuple[str, ...] = ()) -> dict[str, Any]:
    """The body's description in OpenAPI."""
    file = {"type": "string", "format": "binary"}
    properties = dict.fromkeys(files, file) | {key: {"type": "string"} for key in fields}
    form = {"type": "object", "properties": properties, "required": files}
    content: dict[str, Any] = {_FORM: {"schema": form}}
    if files == ("photo",):
        content["application/octet-stream"] = {"schema": file}
    return {"requestBody": {"required": True, "content": content}}
