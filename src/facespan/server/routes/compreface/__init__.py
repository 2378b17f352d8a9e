"""CompreFace's REST API, so that its clients work unchanged."""

from facespan.server.routes.compreface import recognition, subjects
from facespan.server.routes.compreface.protocol import PREFIX as PREFIX

routers = recognition.router, subjects.router
