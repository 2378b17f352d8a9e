"""The routes and the page as one application, with its middleware."""

from importlib import metadata
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from facespan._core.errors import InputError, describe_error, truncate_text
from facespan.server.middleware import HEALTH_PATH, MAX_UPLOAD, TOO_LARGE, SecurityMiddleware
from facespan.server.parameters import check_query
from facespan.server.responses import build_error_response, build_json_response
from facespan.server.routes import compreface, embeddings, library, page, people, recognition
from facespan.server.service import Service, ServiceDependency
from facespan.storage.database import StorageError

_ERROR_RESPONSES = {
    "4XX": {"description": "Refused", "model": dict[str, str]},
    503: {"description": "Busy: try again in a second", "model": dict[str, str]},
}


def create_app(service: Service, token: str) -> ASGIApp:
    app = FastAPI(
        title="facespan",
        version=metadata.version("facespan"),
        description="A refusal is an object with the reason in `error`.",
        openapi_url="/api/openapi.json",
        docs_url=None,  # These pages load their scripts from elsewhere.
        redoc_url=None,
        root_path_in_servers=False,  # It may be the token.
        generate_unique_id_function=lambda route: route.name,
        dependencies=[Depends(check_query)],
        max_body_size=MAX_UPLOAD,
        telemetry={"exclude": lambda scope: True, "auto_configure": False},
    )
    app.state.service = service
    responses: Any = _ERROR_RESPONSES
    for router in (
        recognition.router,
        embeddings.router,
        people.router,
        library.router,
        page.router,
    ):
        app.include_router(router, responses=responses)
    for router in compreface.routers:
        app.include_router(router, include_in_schema=False)
    app.add_api_route(HEALTH_PATH, check_health, methods=["GET", "HEAD"], include_in_schema=False)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    for kind in (InputError, OSError, HTTPException, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, _handle_error)
    schema = app.openapi()
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"token": []}]
    return SecurityMiddleware(app, token)


def check_health(service: ServiceDependency) -> Response:
    """This route needs no token, so it reports no cause."""
    is_ready = service.is_ready()
    return build_json_response(
        {"status": "ready" if is_ready else "unavailable"}, 200 if is_ready else 503
    )


async def _handle_error(request: Request, error: Exception) -> Response:
    status, headers = 500 if isinstance(error, StorageError | OSError) else 400, None
    if isinstance(error, HTTPException):
        status, headers = error.status_code, error.headers
        text = TOO_LARGE if status == 413 else error.detail
    elif isinstance(error, RequestValidationError):
        text = truncate_text(
            "; ".join(dict.fromkeys(map(_describe_violation, error.errors()))), 500
        )
    else:
        text = describe_error(error) or "The request was cut short"
    if request.scope["path"].startswith(compreface.PREFIX):
        return build_json_response(
            {"message": text, "code": getattr(error, "code", 0)}, status, headers
        )
    return build_error_response(status, text, headers)


def _describe_violation(violation: dict[str, Any]) -> str:
    """Replace the validator's message, which names its internal types."""
    field = violation["loc"][1] if len(violation["loc"]) > 1 else None
    if violation["type"] == "json_invalid" or not isinstance(field, str):
        return "Expected a JSON object as the body"
    templates = {"missing": "Expected `{}`", "extra_forbidden": "This call takes no `{}`"}
    return templates.get(violation["type"], "That is not a valid `{}`").format(field)
