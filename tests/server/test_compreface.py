"""CompreFace's routes, through its own SDK."""

import base64
import io

import pytest
import requests

from facespan.server.routes.compreface.protocol import compute_similarity

compreface = pytest.importorskip("compreface")


@pytest.fixture
def server(models, serve):
    return serve()


@pytest.fixture
def client(server):
    return compreface.CompreFace(*server.url.rsplit(":", 1))


def encode_image(image):
    image.save(content := io.BytesIO(), "JPEG")
    return content.getvalue()


@pytest.fixture
def jpeg(portrait):
    return lambda person, photo: encode_image(portrait(person, photo))


@pytest.fixture
def group(scene):
    return encode_image(scene((1, 3, 100, 160, 1.0, 0), (11, 3, 350, 160, 1.5, 0)))


def test_recognition(client, jpeg, group, scene):
    service = client.init_face_recognition("t0ken")
    examples = service.get_face_collection()
    assert service.recognize(jpeg(1, 3))["result"][0]["subjects"] == []
    added = [examples.add(jpeg(p, 0), name) for p, name in ((1, "Ada"), (4, "Bo"), (1, "Ada"))]
    assert added[0] == added[2] != added[1]
    options = {"prediction_count": 2, "face_plugins": "calculator,age,landmarks", "status": True}
    stranger, ada = service.recognize(group, options | {"det_prob_threshold": 0.8})["result"]
    assert [subject["subject"] for subject in ada["subjects"]] == ["Ada", "Bo"]
    assert ada["subjects"][0]["similarity"] > 0.9 > 0.5 > ada["subjects"][1]["similarity"]
    assert stranger["subjects"][0]["similarity"] < 0.5
    assert ada["box"]["x_min"] < 100 < ada["box"]["x_max"]
    assert (len(ada["embedding"]), len(ada["landmarks"]), "age" in ada) == (128, 5, False)
    assert len(service.recognize(group, {"limit": 1})["result"]) == 1
    matches = examples.verify(group, added[0]["image_id"])["result"]
    assert [match["similarity"] > 0.5 for match in matches] == [False, True]
    assert service.recognize(encode_image(scene()))["code"] == 28
    assert examples.add(group, "Cy")["code"] == 31


def test_subjects_and_examples(client, server, jpeg):
    service = client.init_face_recognition("t0ken")
    subjects, examples = service.get_subjects(), service.get_face_collection()
    assert subjects.list() == {"subjects": []} and examples.list()["faces"] == []
    assert subjects.add("Ада") == {"subject": "Ада"}
    assert subjects.add("Ада")["code"] == 43
    first, second, third = (examples.add(jpeg(4, photo), "Bo") for photo in range(3))
    assert sorted(subjects.list()["subjects"]) == ["Bo", "Ада"]
    assert subjects.update("Bo", "Bob") == {"updated": True}
    assert examples.delete(first["image_id"]) == first | {"subject": "Bob"}
    assert examples.delete(first["image_id"])["code"] == 44
    assert [face["image_id"] for face in examples.list()["faces"]] == [
        example["image_id"] for example in (second, third)
    ]
    path = f"v1/recognition/faces/{second['image_id']}/img"
    assert server.call(path).headers["content-type"] == "image/jpeg"
    assert server.call("v1/recognition/faces/delete", json=[second["image_id"]]) == [
        second | {"subject": "Bob"}
    ]
    assert examples.delete_all("Nobody") == {"deleted": 0}
    assert examples.delete_all("Bob") == {"deleted": 1}
    server.call("v1/recognition/subjects/", 404, method="DELETE")
    assert subjects.delete("Bob") == {"subject": "Bob"}
    assert subjects.delete("Bob")["code"] == 42
    assert subjects.delete_all() == {"deleted": 1}


def test_verification_and_detection(client, server, jpeg, group):
    (result,) = client.init_face_verification("t0ken").verify(jpeg(1, 0), group)["result"]
    assert [match["similarity"] > 0.5 for match in result["face_matches"]] == [False, True]
    assert "box" in result["source_image_face"]
    assert client.init_face_verification("t0ken").verify(group, jpeg(1, 0))["code"] == 31
    expected = client.init_face_detection("t0ken").detect(group)
    assert len(expected["result"]) == 2
    body = {"file": base64.b64encode(group).decode()}
    assert server.call("v1/detection/detect", json=body) == expected
    assert "Base64" in server.call("v1/detection/detect", 400, json={"file": 3})["message"]
    assert requests.post(f"{server.url}/api/v1/detection/detect", json=body).status_code == 401
    assert "result" not in client.init_face_detection("wrong").detect(group)


@pytest.mark.parametrize(("rate", "expected"), [(0.01, 0.5), (0.01 / 81, 0.9), (0, 1)])
def test_similarity_has_the_documented_anchors(rate, expected):
    assert compute_similarity(rate, 0.01, is_match=True) == pytest.approx(expected)
    assert compute_similarity(rate, 0.01, is_match=False) < 0.5


def test_subject_outlives_its_examples(server, jpeg):
    server.call("enroll", params={"name": "Ada"}, data=jpeg(1, 0))
    url, headers = f"{server.url}/api/v1/recognition", {"x-api-key": "t0ken"}
    assert requests.delete(f"{url}/faces?subject=", headers=headers).status_code == 400
    assert requests.delete(f"{url}/faces?subject=Ada", headers=headers).json() == {"deleted": 1}
    assert requests.get(f"{url}/subjects", headers=headers).json() == {"subjects": ["Ada"]}
