"""Labels as people have them, and how classes become categories."""

import json

import pytest
from PIL import Image

from tests.eval.scenes import data_set, dictated_model, flags_for, grey_picture

BOXES = [[32, 64, 64, 128], [128, 0, 128, 64], [0, 192, 32, 32]]
NAMES = ["ant", "bee", "traffic light"]


def found(classes):
    """Each of BOXES in a picture of its own."""
    return [[[x, y, x + w, y + h, 0.9, c]] for (x, y, w, h), c in zip(BOXES, classes, strict=True)]


def coco(folder, categories):
    """The first three categories have one of BOXES each."""
    return data_set(folder, [[row] for row in zip(categories, BOXES, strict=False)], categories)


# ---- Classes ----

NAMED = {1: "ant", 4: "bee", 6: "traffic light"}
OTHERS = {1: "Ameise", 4: "Biene", 6: "Ampel"}


@pytest.mark.parametrize(
    ("categories", "classes", "names", "preset", "rule"),
    [
        (NAMED, [2, 0, 1], ["Bee", "Traffic_Light", "ANT"], "", "name"),
        (NAMED, [3, 1, 0], ["traffic light", "bee", "yak", "ant"], "", "name"),
        (NAMED, [0, 1, 2], ["ant", "bee", "signal"], "", "order"),
        (OTHERS, [0, 1, 2], NAMES, "", "order"),
        (OTHERS, [1, 2, 5], {1: "a", 2: "b", 5: "c"}, "", "order"),
        (OTHERS, [0, 1, 2], None, "class_count: 3", "order"),
        (OTHERS, [0, 1, 2], None, "", "order"),
        ({"9": "a", "10": "b", "11": "c"}, [0, 1, 2], None, "", "order"),
        (OTHERS, [1, 4, 6], None, "class_count: 7", "id"),
        (OTHERS, [1, 4, 6], list("abcdefg"), "", "id"),
    ],
)
def test_rules(tercel, tmp_path, categories, classes, names, preset, rule):
    model = dictated_model(tmp_path, found(classes), names, preset)
    report = tercel.json("eval", model, *flags_for(tmp_path, coco(tmp_path, categories)))
    assert (report["matched_by"], report["map"]) == (rule, 1)


@pytest.mark.parametrize(
    ("names", "preset", "message"),
    [
        (["bee", "ant", "signal"], "", "no class named 'traffic light'"),
        (["a", "b", "c", "d"], "", "4 classes go with the data set's 3 categories"),
        (None, "class_count: 80", "80 classes"),
        (None, "", "the model gives class 4"),
    ],
)
def test_nonsense_is_refused_unless_a_rule_is_given(tercel, tmp_path, names, preset, message):
    model = dictated_model(tmp_path, found([1, 4, 6]), names, preset)
    line = ["eval", model, *flags_for(tmp_path, coco(tmp_path, NAMED))]
    done = tercel(*line, status=2)
    assert message in done.stderr
    assert done.stdout == ""
    assert tercel.json(*line, "--match-by", "id")["map"] == 1


def test_labels_name_a_nameless_model(tercel, tmp_path):
    (tmp_path / "names.txt").write_text("traffic light\nant\nbee\n")
    line = [dictated_model(tmp_path, found([1, 2, 0])), *flags_for(tmp_path, coco(tmp_path, NAMED))]
    assert tercel.json("eval", *line, "--labels", tmp_path / "names.txt")["map"] == 1


def test_a_model_of_fewer_classes_is_scored_with_a_warning(tercel, tmp_path):
    model = dictated_model(tmp_path, found([0, 0, 0]), ["ant"])
    done = tercel("eval", model, *flags_for(tmp_path, coco(tmp_path, NAMED)), "--json")
    assert "no class for 'bee', 'traffic light'" in done.stderr
    assert [entry["map"] for entry in json.loads(done.stdout)["classes"]] == [1, 0, 0]


@pytest.mark.parametrize(("classes", "count"), [([0, 1, 2], 3), ([1, 2, 3], 4)])
def test_roboflow_s_first_category_is_no_class(tercel, tmp_path, classes, count):
    document = coco(tmp_path, {1: "a", 2: "b", 3: "c"})
    for entry in document["categories"]:
        entry["supercategory"] = "things"
    document["categories"].insert(0, {"id": 0, "name": "things", "supercategory": "none"})
    model = dictated_model(tmp_path, found(classes), None, f"class_count: {count}")
    assert tercel.json("eval", model, *flags_for(tmp_path, document))["map"] == 1


# ---- COCO's JSON ----


@pytest.fixture
def model(tmp_path):
    return dictated_model(tmp_path, found([0, 1, 2]), NAMES)


def change(document, key, **changes):
    """Replaces members of each entry by a function of them. None removes one."""
    for entry in document[key]:
        for member, function in changes.items():
            entry[member] = function(entry[member]) if function else None
            if not function:
                del entry[member]


@pytest.mark.parametrize(
    ("key", "changes"),
    [
        ("annotations", {"area": None, "iscrowd": None, "id": None}),
        ("annotations", {"image_id": str, "category_id": float, "iscrowd": bool}),
        ("annotations", {"bbox": lambda box: [str(x) for x in box], "area": lambda _: None}),
        ("images", {"width": None, "height": None}),
        ("images", {"file_name": "../images/{}".format}),
        ("images", {"file_name": "..\\images\\{}".format}),
        ("images", {"file_name": "C:\\Users\\me\\{}".format}),
    ],
)
def test_spellings(tercel, tmp_path, model, key, changes):
    document = coco(tmp_path, NAMED)
    change(document, key, **changes)
    report = tercel.json("eval", model, *flags_for(tmp_path, document))
    assert (report["map"], report["map_small"], report["objects"]) == (1, 1, 3)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(tercel, tmp_path, model, encoding):
    document = coco(tmp_path, {**NAMED, 9: "café"})
    flags = flags_for(tmp_path, document)
    text = json.dumps(document, ensure_ascii=False, indent=1)
    flags[1].write_text(text, encoding=encoding, newline="\r\n")
    report = tercel.json("eval", model, *flags)
    assert (report["map"], report["classes"][3]["name"]) == (1, "café")


def test_folders_that_tell_pictures_apart_are_kept(tercel, tmp_path, model):
    document = coco(tmp_path, NAMED)
    change(document, "images", file_name=lambda name: f"camera {name[0]}/0.png")
    assert (
        "none of the pictures"
        in tercel("eval", model, *flags_for(tmp_path, document), status=2).stderr
    )
    for k in range(3):
        grey_picture(tmp_path / "images" / f"camera {k}" / "0.png", k)
    assert tercel.json("eval", model, *flags_for(tmp_path, document))["map"] == 1


def test_a_turned_photo_is_pointed_out(tercel, tmp_path, model):
    document, exif = coco(tmp_path, NAMED), Image.Exif()
    exif[0x0112] = 6
    grey_picture(tmp_path / "images" / "0.png", 0, (40, 30), exif=exif)
    document["images"][0] |= {"width": 40, "height": 30}
    done = tercel("eval", model, *flags_for(tmp_path, document), "--json")
    assert "0.png is 30x40, but was labelled as 40x30" in done.stderr
    assert "EXIF" in done.stderr
    assert json.loads(done.stdout)["wrong_sizes"] == 1


@pytest.mark.parametrize(
    ("key", "changes", "message"),
    [
        ("annotations", {"bbox": lambda box: box[:3]}, "annotations[0]: it needs a 'bbox'"),
        ("annotations", {"image_id": None}, "'image_id'"),
        ("annotations", {"area": lambda _: "big"}, "its 'area' is not a number"),
        ("annotations", {"image_id": lambda _: 77}, "ignoring 3 annotations"),
        ("images", {"id": lambda _: 1}, "two images have the id 1"),
        ("images", {"file_name": None}, "images[0]: it has no 'file_name'"),
        ("categories", {"id": lambda _: 1}, "two categories"),
    ],
)
def test_bad_entries(tercel, tmp_path, model, key, changes, message):
    document = coco(tmp_path, NAMED)
    change(document, key, **changes)
    assert message in tercel("eval", model, *flags_for(tmp_path, document), status=2).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ('{\n"images": [', "line 2"),
        ("[]", "as detections are"),
        ("{}", "no 'images'"),
    ],
)
def test_bad_documents(tercel, tmp_path, model, text, message):
    flags = flags_for(tmp_path, coco(tmp_path, NAMED))
    flags[1].write_text(text)
    assert message in tercel("eval", model, *flags, status=2).stderr


# ---- YOLO's text files ----

ROWS = ["0 0.25 0.5 0.25 0.5", "1 0.75 0.125 0.5 0.25", "2 0.0625 0.8125 0.125 0.125"]


@pytest.fixture
def yolo(tmp_path):
    """The pictures are not square, so that fractions must be scaled along each axis."""
    (tmp_path / "labels" / "val").mkdir(parents=True)
    for k, row in enumerate(ROWS):
        grey_picture(tmp_path / "images" / "val" / f"{k}.PNG", k, (512, 128))
        (tmp_path / "labels" / "val" / f"{k}.txt").write_text(row + "\n")
    return ["--images", tmp_path / "images" / "val"]


@pytest.mark.parametrize(
    "content",
    [
        ROWS[0].encode(),
        f"\r\n {ROWS[0]} \r\n\r\n".encode("utf-8-sig"),
        f"{ROWS[0]}\r\n".encode("utf-16"),
        "0.0\t2.5e-1\u00a0.5  0.25 0.5\r".encode(),
        b"0 0.125 0.25 0.375 0.3 0.2 0.75",
        b"0 0.125 0.25 0.375 0.3 0.2 0.75 0.2 0.5 0.2 0.4",
        f"{ROWS[0]} 0.2 0.4 2".encode(),
        f"{ROWS[0]} 0.2 0.4 2 0 0 0".encode(),
    ],
)
def test_rows(tercel, tmp_path, model, yolo, content):
    (tmp_path / "labels" / "val" / "0.txt").write_bytes(content)
    report = tercel.json("eval", model, *yolo)
    assert [(entry["name"], entry["map"]) for entry in report["classes"]] == [(n, 1) for n in NAMES]
    assert [report["classes"][2][key] for key in ("map_small", "map_large")] == [1, None]


def test_a_yaml_gives_names_and_keypoints(tercel, tmp_path, yolo):
    (tmp_path / "labels" / "val" / "0.txt").write_text(f"{ROWS[0]} 0.9 0.9 0.1 0.1")
    (yaml := tmp_path / "data.yaml").write_text(
        "kpt_shape: [2, 2]\rnames: [ant, bee, traffic\u00a0light]\r", "utf-8"
    )
    model = dictated_model(tmp_path, found([2, 1, 0]), NAMES[::-1])
    report = tercel.json("eval", model, *yolo, "--annotations", yaml)
    assert (report["matched_by"], report["map"]) == ("name", 1)
    yaml.write_text("names: [ant, bee]\n")
    message = tercel("eval", model, *yolo, "--annotations", yaml, status=2).stderr
    assert "2.txt: line 1: it has class 2" in message


def test_names_beside_the_labels(tercel, tmp_path, yolo):
    folder = (tmp_path / "labels" / "val").rename(tmp_path / "elsewhere")
    (folder / "classes.txt").write_text("\n".join(NAMES))
    model = dictated_model(tmp_path, found([2, 1, 0]), NAMES[::-1])
    assert tercel.json("eval", model, *yolo, "--annotations", folder)["map"] == 1


@pytest.mark.parametrize(
    ("classes", "names"), [([0, 1, 2], None), ([1, 2, 4], {1: "a", 2: "b", 4: "c", 7: "d"})]
)
def test_numbers_follow_the_model_s_order(tercel, tmp_path, yolo, classes, names):
    assert tercel.json("eval", dictated_model(tmp_path, found(classes), names), *yolo)["map"] == 1


@pytest.mark.parametrize("labels", [None, "", "\n"])
def test_a_picture_with_no_objects_counts(tercel, tmp_path, yolo, labels):
    """Its false ant outranks the real one, which halves that class's precision."""
    grey_picture(tmp_path / "images" / "val" / "sub" / "background.png", 3)
    if labels is not None:
        (tmp_path / "labels" / "val" / "sub").mkdir()
        (tmp_path / "labels" / "val" / "sub" / "background.txt").write_text(labels)
    model = dictated_model(tmp_path, [*found([0, 1, 2]), [[0, 0, 9, 9, 0.95, 0]]], NAMES)
    saved = tmp_path / "found.json"
    report = tercel.json("eval", model, *yolo, "--coco", saved)
    assert [entry["map"] for entry in report["classes"]] == [0.5, 1, 1]
    assert [row["image_id"] for row in json.loads(saved.read_text())] == [0, 1, 2, "sub/background"]


def test_a_damaged_picture_and_a_spare_label(tercel, tmp_path, model, yolo):
    (tmp_path / "images" / "val" / "1.PNG").write_bytes(b"")
    (tmp_path / "labels" / "val" / "spare.txt").write_text(ROWS[0])
    done = tercel("eval", model, *yolo, "--json", status=2)
    assert [entry["map"] for entry in json.loads(done.stdout)["classes"]] == [1, 0, 1]
    assert "1 label file with no picture" in done.stderr


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0 0,25 0,5 0,25 0,5", "decimal point"),
        ("ant 0.25 0.5 0.25 0.5", "'ant' is not a number"),
        ("0 0.25 0.5 0.25", "3 numbers"),
        ("0", "0 numbers"),
        ("0 0.25 0.5 0.25 0.5 0.9", "with a score"),
        ("0 64 128 64 128", "64 is not a fraction"),
        ("0 0.25 0.5 -0.25 0.5", "negative size"),
        ("0.5 0.25 0.5 0.25 0.5", "0.5 is not the number of a class"),
        ("0 nan 0.5 0.25 0.5", "'nan' is not a number"),
    ],
)
def test_bad_rows(tercel, tmp_path, model, yolo, row, message):
    (path := tmp_path / "labels" / "val" / "1.txt").write_bytes(f"{ROWS[1]}\r\n\r\n{row}".encode())
    done = tercel("eval", model, *yolo, status=2)
    assert f"{path}: line 3: " in done.stderr
    assert message in done.stderr


def test_labels_that_cannot_be_found(tercel, tmp_path, model, yolo):
    done = tercel("eval", model, *yolo, "--annotations", tmp_path / "labels", status=2)
    assert "has a .txt file of its name" in done.stderr
    (tmp_path / "labels").rename(tmp_path / "gone")
    assert "no folder 'labels'" in tercel("eval", model, *yolo, status=2).stderr
