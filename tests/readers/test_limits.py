import struct
import zipfile
import zlib

import pytest

from filit_jax.data import limits
from filit_jax.errors import FilitError
from filit_jax.readers.reading import read_dataset
from tests.readers.made_up import scene, write, write_folder, zipped


def claiming(png, width, height):
    """Returns the PNG with another size in its header."""
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [9000, 10_000, 100_000])
@pytest.mark.parametrize("file", ["labels/a.png", "images/a.jpg"])
def test_pixels(tmp_path, file, side):
    write_folder(tmp_path, {"a.png": scene()})
    write(tmp_path / file, claiming((tmp_path / "labels/a.png").read_bytes(), side, side))
    with pytest.raises(FilitError, match=f"{file}: .*limit of 80 megapixels"):
        read_dataset(tmp_path)


def test_pixels_that_a_document_claims(tmp_path):
    write(tmp_path / "a.png", scene())
    write(tmp_path / "a.json", {"shapes": [], "imageWidth": 10**6, "imageHeight": 10**6})
    with pytest.raises(FilitError, match=r"a\.json: .*limit of 80 megapixels"):
        read_dataset(tmp_path)


def test_classes(tmp_path):
    lines = [f"{i} c{i}" for i in range(limits.MAX_CLASSES + 1)]
    write_folder(tmp_path, {"a.png": scene()}, "\n".join(lines[:-1]))
    assert len(read_dataset(tmp_path).classes) == 1 + 4096
    write(tmp_path / "classes.txt", "\n".join(lines))
    with pytest.raises(FilitError, match=r"classes\.txt: over the limit of 4,096 classes"):
        read_dataset(tmp_path)


def test_json_size_and_depth(tmp_path):
    with write(tmp_path / "a.json", "[" * 100_000).open("r+b") as file:
        with pytest.raises(FilitError, match=r"a\.json: is nested too deeply"):
            read_dataset(tmp_path)
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(FilitError, match=r"a\.json: .*limit of 512 MiB"):
        read_dataset(tmp_path)


def test_unpacked_size(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.png", b"")
        archive.filelist[0].file_size = limits.MAX_UNPACKED_BYTES + 1
    with pytest.raises(FilitError, match=r"a\.zip: unpacks to .*limit of 64 GiB"):
        read_dataset(tmp_path / "a.zip")


@pytest.mark.parametrize("name", ["../a.png", "/a.png", "x/../../a.png", "..\\a.png", "C:/a.png"])
def test_a_zip_entry_that_points_outside_is_refused(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(name, b"")
    with pytest.raises(FilitError, match="points outside the zip"):
        read_dataset(tmp_path / "a.zip")


def test_a_damaged_zip_is_named(tmp_path):
    archive = zipped(write_folder(tmp_path / "data", {"a.png": scene()}), tmp_path / "a.zip")
    content = bytearray(archive.read_bytes())
    content[content.index(b"labels/a.png") + 40] ^= 255
    with pytest.raises(FilitError, match=r"b\.zip/labels/a\.png: is damaged in the zip"):
        read_dataset(write(tmp_path / "b.zip", bytes(content)))
    with pytest.raises(FilitError, match=r"c\.zip: is not a zip, or is cut short"):
        read_dataset(write(tmp_path / "c.zip", bytes(content[:200])))


def test_linked_folders_are_followed_but_not_in_a_loop(tmp_path):
    root = write_folder(tmp_path / "data", {"a.png": scene()})
    (root / "images").symlink_to((root / "images").rename(tmp_path / "elsewhere"))
    (root / "labels/again").symlink_to(root)
    (root / "up").symlink_to(tmp_path)
    assert [pair.name for pair in read_dataset(root).pairs] == ["a"]


def test_xml_entities_are_not_expanded(tmp_path):
    text = '<!DOCTYPE annotations [<!ENTITY a "aaaa">]><annotations>&a;</annotations>'
    write(tmp_path / "annotations.xml", text)
    with pytest.raises(FilitError, match=r"annotations\.xml: declares XML entities"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("image", "shape", "cause"),
    [
        ('width="99999" height="99999"', "", "limit of 80 megapixels"),
        ("", 'mask rle="0, 1" left="0" top="0" width="99999" height="99999"', "80 megapixels"),
        ("", 'mask rle="0, 99999999999" left="0" top="0" width="2" height="2"', "does not cover"),
        ("", f'polygon points="{"0,0;999,999;" * 1300}"', "over 5,000,000 pixels long"),
    ],
    ids=["photo", "mask", "runs", "outline"],
)
def test_sizes_that_an_xml_file_claims(tmp_path, image, shape, cause):
    write(tmp_path / "a.png", scene())
    element = f'<{shape or "box"} label="a"/>'
    text = f'<annotations><image name="a.png" {image}>{element}</image></annotations>'
    write(tmp_path / "annotations.xml", text)
    with pytest.raises(FilitError, match=rf"annotations\.xml.*{cause}"):
        read_dataset(tmp_path)


def test_yaml_aliases_are_not_expanded(tmp_path):
    levels = [f"a{i}: &a{i} [{f'*a{i - 1}, ' * 9}]" for i in range(1, 30)]
    write(tmp_path / "data.yaml", "\n".join(["a0: &a0 [x]", *levels, "names: *a29"]))
    write(tmp_path / "labels/a.txt", "0 0 0 1 0 1 1")
    with pytest.raises(FilitError, match=r"data\.yaml: .* not a name"):
        read_dataset(tmp_path)
