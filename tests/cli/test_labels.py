"""Labels files as people keep them are read rightly, or refused with the cause."""

import numpy as np
import pytest

from tests.cli.tiny_models import fixed_outputs, floats, photo, saved

FROM_0 = ["ant", "bee", "café au lait", "dog"]
FROM_2 = [None, None, "café au lait", "dog"]
LABEL_MAP = r"""# Pets
item { name: "/m/01" id: 3 display_name: "dog" keypoints { id: 0 label: "nose }" } }
item: {
  id: 2  # the first
  name: 'caf\303\251 au lait'
  frequency: FREQUENT
}"""


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    """A model that finds one object of each of four classes, and a picture for it."""
    folder = tmp_path_factory.mktemp("labels")
    outputs = {
        "boxes": floats([[0, 0, 4, 4]] * 4),
        "scores": floats([0.9] * 4),
        "labels": np.arange(4),
    }
    return fixed_outputs(folder, [1, 3, 4, 4], outputs), saved(photo(4, 4), folder / "p.png")


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ('"ant",\n"bee",\n\'café au lait\'\n"dog"\n', FROM_0),
        ("ant;\nbee;\n;\ncafé au lait;\ndog;\n", FROM_0),
        ("- ant\n- bee\n- café au lait\n- dog", FROM_0),
        ("3 dog\n0 ant\n2 café au lait\n1 bee", FROM_0),
        ("2 café au lait\n3 dog\n4 eel", FROM_2),
        ("Our pets\n# by number\n3: 'dog',\n2 = café au lait # new\n9\tcow", FROM_2),
        ('"2","café au lait"\n"3","dog"\n', FROM_2),
        ("0,\n2.0,café au lait,\n3.0,dog,\n", FROM_2),
        ("Nr;Tier\n2;café au lait\n3;dog", FROM_2),
        ("dog,3\ncafé au lait,2", FROM_2),
        ("dog 3\nant 0\nbee 1\ncafé au lait 2", FROM_0),
        ('sep=;\nColour;Class Name;Class ID\n;;\nred;dog;3\n"a;b";"café au lait";2', FROM_2),
        (",label,count\n2,café au lait,70\n3,dog,5", FROM_2),
        ("class,name\n3,dog\n2,café au lait", FROM_2),
        ("name\tcount\nant\t7\nbee\t3\ncafé au lait\t2\ndog\t1", FROM_0),
        ('id,name\n0,"a, ""b"""\n', ['a, "b"', None, None, None]),
        (LABEL_MAP, FROM_2),
        ("path: ..\nnames:\n  3: dog # new\n  2: café au lait\n", FROM_2),
        ("nc: 4\nnames: [ant, bee, 'café au lait', dog]", FROM_0),
        (r"('ant', u'bee', 'caf\xe9 au lait', '\u0064og',)", FROM_0),
        (r"{0: '\U0001f41c', 1: '\ud83d\udc1d', 3: 'a\\b'}", ["🐜", "🐝", None, "a\\b"]),
        ("mig 29\nsu 27\nf 16\nb 1", ["mig 29", "su 27", "f 16", "b 1"]),
        ("0 ant\n1 -\n2 -\n3 -", ["ant", "-", "-", "-"]),
        ("Doe, Jane\nRoe, John", ["Doe, Jane", "Roe, John", None, None]),
        ("no\nyes", ["no", "yes", None, None]),
        ("type 1\ntype 2\ntype 3\ntype 4", ["type 1", "type 2", "type 3", "type 4"]),
        ("1 euro\n2 euro\n5 euro\n10 cent", ["1 euro", "2 euro", "5 euro", "10 cent"]),
        ("stop\n7 up\ntench, Tinca tinca\n12", ["stop", "7 up", "tench, Tinca tinca", "12"]),
        ('#\n"\n,\n0', ["#", '"', ",", "0"]),
    ],
)
def test_read(tercel, detector, tmp_path, text, want):
    (tmp_path / "labels").write_text(text)
    (run,) = tercel.json("run", *detector, "--labels", tmp_path / "labels")["runs"]
    assert [found["label"] for found in run["images"][0]["detections"]] == want


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#classes\nant\nbee", "line 1, '#classes', does not look like a class name"),
        ("ant\r\n\r\nbee # new", "line 3"),
        ("class_name\nant\nbee", "line 1"),
        ("COCO classes\n\nant\nbee", "line 1"),
        ("NAMES = ['ant', 'bee']", "line 1"),
        ("label\n" + "\n".join("abcdefghijklmn"), "line 1"),
        ("ant, bee, cow", "several names"),
        ("id,name\n0,\n1,", "has no names"),
        ("ant,bee,cow", "several names"),
        ('"ant", "bee",\n"cow", "dog"', "more than a name"),
        ("ant\ncaf\\u00e9", "has an escape"),
        ("0 ant\n1 bee\ncow\n3 dog", "line 3, 'cow', has no class number"),
        ("0 ant\n1 bee\n1 cow", "class 1 is both 'bee' and 'cow'"),
        ("20 limit\n30 zone", "may be its class or part of its name"),
        ("1. ant\n2. bee", "may be class 0"),
        ("0,ant,red\n1,bee,blue", "give the columns headings"),
        ("id,name\n0,ant\nx,bee", "line 3, 'x,bee', has no class number"),
        ('id,name\n0,ant\n1,"bee', "has a quote"),
        ('["ant"]\n["bee"]', "follows the end"),
        ('{"ant": 0}', "expected a class number"),
        (r'["a\u0000b"]', "expected a name"),
        ("item { id: 1 }", "lacks an id or a name"),
        ("item { id: 1 name: 'ant'", "label map, damaged"),
    ],
)
def test_refused(tercel, detector, tmp_path, text, cause):
    (tmp_path / "labels").write_text(text)
    assert cause in tercel("run", *detector, "--labels", tmp_path / "labels", status=2).stderr
