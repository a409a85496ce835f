import pytest

from filit_jax.errors import FilitError
from filit_jax.readers.legends import read_legend, standard_legend
from filit_jax.readers.tree import File
from tests.readers.made_up import write

EXPECTED = {0: "unlabelled", 1: "blue sky", 2: "café"}
CLEAN = "0 unlabelled\n1 blue sky\n2 café\n"


def read(tmp_path, content, name="classes.txt"):
    write(tmp_path / name, content)
    return read_legend(File(tmp_path, name))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace(" ", "\u00a0"),
        "# mine\n\n 0\tUnlabelled \n\n1   blue  sky # above\n2 café",
        "value,name\n0,unlabeled\n1,blue sky\n2,café\n,\n",
        'My classes\n0;"unlabelled"\n1;"blue sky"\n2;"café"',
        "0: unlabelled\n1 = blue sky\n2 - café",
        "00. unlabelled\n1.0 blue sky\n2) café",
    ],
)
def test_a_list_as_people_type_and_save_it(tmp_path, content):
    assert read(tmp_path, content).values == EXPECTED


@pytest.mark.parametrize(
    "content",
    [
        "Pixel Value, Class\n0, background\n1, blue sky\n2, café",
        'Mine\n\n"Class";"Pixel Value";Note\r\n"background";0;\r\n"blue sky";1;x\r\ncafé;2.0\r\n;;',
    ],
)
def test_roboflow_lists(tmp_path, content):
    assert read(tmp_path, content, "_classes.csv").values == EXPECTED


def test_labelmes_two_lists_agree(tmp_path):
    names = "_background_\nblue sky\ncafé\n"
    expected = EXPECTED | {-1: "unlabelled", 255: "unlabelled"}
    assert read(tmp_path, names, "class_names.txt").values == expected
    assert read(tmp_path, f"__ignore__\n{names}", "labels.txt").values == expected


def test_values_may_share_a_name(tmp_path):
    legend = read(tmp_path, "1 Car\n2 car \n3 bus")
    assert (legend.names, legend.values[2]) == (("Car", "bus"), "Car")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "gives no class a value"),
        ("sky\nroad\n", 'A line is "<pixel value> <name>"'),
        ("1 sky\nroad\n3 tree", 'line 2, "road"'),
        ("1 sky\n2\n3 tree", 'line 2, "2"'),
        ("1 sky\n1 road", 'value 1 is given to both "sky" and "road"'),
        ("300,0,0 sky", "above 255"),
        ("1 \x1b[2Jsky", r'"\\x1b\[2Jsky" holds a control character'),
        (CLEAN.encode("cp1252"), "Save it as UTF-8"),
        ("1 " + "x" * 201, "over 200 characters"),
    ],
)
def test_an_unclear_list_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(FilitError, match=rf"classes\.txt: .*{cause}"):
        read(tmp_path, content)


def test_the_built_in_lists_agree_with_the_published_ones(real_data):
    text = (real_data / "formats/ADEChallengeData2016/objectInfo150.txt").read_text()
    rows = [line.split("\t") for line in text.splitlines()[1:]]
    ade = {int(row[0]): row[4].split(",")[0].strip() for row in rows}
    assert standard_legend("ade20k").values == ade | {0: "unlabelled"}
    text = (real_data / "formats/cocostuff/labels.txt").read_text()
    coco = {int(i) - 1: name for i, name in (line.split(": ") for line in text.splitlines()[1:])}
    assert standard_legend("coco_stuff").values == coco | {255: "unlabelled"}
    for folder, name, key in (
        ("ADEChallengeData2016", "objectInfo150.txt", "ade20k"),
        ("cocostuff", "labels.txt", "coco_stuff"),
    ):
        assert read_legend(File(real_data / "formats" / folder, name)) is standard_legend(key)


@pytest.mark.parametrize(
    "line",
    [
        "{v} {n} {r},{g},{b}",
        "{v} {n} {r} {g} {b}",
        "{v},{n},{r},{g},{b}",
        "{v}: {n}: {r},{g},{b}",
        "{v}\t{n}\t({r}, {g}, {b})",
        "{v} {n} [{r}, {g}, {b}]",
        "{v} {n} rgb({r},{g},{b})",
        "{v} {n} #{r:02x}{g:02x}{b:02x}",
        "{v};{r};{g};{b};{n}",
        "name,r,g,b,id\n{n},{r},{g},{b},{v}",
        "Mine\nClass ID;Note;Red;Green;Blue;Class name\n{v}.0;x, y;{r:.2E};{g};{b};{n}",
        'label,color,class\n{v},"{r},{g},{b}",{n}',
        "id,name,color\n{v},{n},{r},{g},{b}",
        "id,name,hex\n{v},{n},{r:02X}{g:02X}{b:02X}",
    ],
)
def test_a_colour_is_no_part_of_a_name(tmp_path, line):
    header, _, row = line.rpartition("\n")
    rows = [
        row.format(v=1, n="route 66", r=40, g=150, b=60),
        row.format(v=2, n="car (old)", r=0, g=0, b=255),
    ]
    legend = read(tmp_path, "\n".join([header, *rows]))
    assert legend.values == {1: "route 66", 2: "car (old)"}
    assert legend.colours == {(40, 150, 60): ("route 66",), (0, 0, 255): ("car (old)",)}


def test_a_name_may_end_in_numbers_where_no_other_has_a_colour(tmp_path):
    assert read(tmp_path, "1 sky\n2 box 10 20 30").names == ("sky", "box 10 20 30")


def test_four_numbers_after_a_name_need_a_header(tmp_path):
    with pytest.raises(FilitError, match=r"line 1, .* need a header"):
        read(tmp_path, "1,sky,0,0,255,255")
