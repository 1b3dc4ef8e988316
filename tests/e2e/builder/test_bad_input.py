"""What the builder makes of untidy, faulty and hostile input."""

import gzip
import tarfile

import pytest

from templates.images import Image, busybox, entry, link, tar
from templates.ordinary import CONTEXT, SHELL, as_from_windows

CLEAN = """\
FROM scratch
ENV A=1 \\
    B=2
COPY <<END /note
$A
END
"""
UNTIDY = """\

# syntax is not set here
from scratch\t
  env A=1 \\ \t
  # a comment, and then a blank line

    B=2
copy <<END /note
$A
END"""


@pytest.mark.parametrize(
    "dockerfile",
    [
        as_from_windows(UNTIDY),
        as_from_windows("# escape=`\n" + CLEAN.replace("\\", "`")),
        CLEAN.replace("\n", "\r"),
        ("# caf\u00e9\n" + CLEAN).encode("latin-1"),
    ],
    ids=["untidy", "another escape", "old Mac", "latin-1"],
)
def test_a_dockerfile_as_people_save_it_builds_like_a_clean_one(builder, dockerfile):
    report = builder.build(dockerfile)
    assert report.get("error") is None
    assert {"A": "1", "B": "2"}.items() <= report["defaults"]["env"].items()
    assert {name: file.content for name, file in builder.files().items()} == {"note": b"1\n"}


@pytest.mark.parametrize(
    ("dockerfile", "words"),
    [
        ("FROM scratch\n\nfrobnicate /\n", ["line 3", "FROBNICATE is not supported"]),
        ("FROM scratch AS a\nINCLUDE b\nFROM scratch\n", ["line 2", "INCLUDE is not supported"]),
        ("FROM scratch\nONBUILD FROBNICATE /\n", ["line 2", "FROBNICATE is not supported"]),
        ("RUN true\nFROM scratch\nENV A=1\n", ["line 1", "RUN", "before the first FROM"]),
        ("# nothing\n", ["no FROM"]),
        ("FROM scratch\nRUN --security=insecure true\n", ["line 2", "--security"]),
        ("FROM scratch\nCOPY --frobnicate busybox /\n", ["line 2", "--frobnicate"]),
        ("FROM scratch\nRUN <<END\ntrue\nEND \n", ["line 2", "only END on it"]),
        ("FROM scratch\n# why\nCOPY absent /\n", ["line 3", "absent"]),
        ("FROM scratch\nCOPY src/left.log /\n", ["line 2", "left.log"]),
        ("FROM scratch\nCOPY ../../../../../etc/passwd /\n", ["line 2", "passwd"]),
        ("FROM scratch\nCOPY src/far /\n", ["line 2", "far"]),
        ("FROM scratch\nRUN true\n", ["line 2", "/bin/sh"]),
        ("FROM --platform=linux/arm64 scratch\nENV A=1\n", ["architecture linux/arm64"]),
        (
            SHELL + "FROM shell\nRUN <<END\nFROM=1\nEND\nRUN echo so''rry; \\\n exit 3\nENV A=1\n",
            ["line 8", "exit status 3", "last output:\nsorry"],
        ),
    ],
)
def test_a_fault_is_named_with_its_line(builder, dockerfile, words):
    error = builder.build(dockerfile, CONTEXT).get("error", "")
    assert [word for word in words if word not in error] == [], error


def test_a_target_that_is_no_stage_is_named(builder):
    assert "absent" in builder.build(CLEAN, target="absent")["error"]


# Each aims at /var/lib/build in the builder, which its disk keeps for the test to see.
UP = "../" * 12
ESCAPES = {
    "dots": [entry(f"{UP}var/lib/build/escaped")],
    "an absolute path": [entry("/var/lib/build/escaped")],
    "an absolute link": [link("door", "/var/lib/build"), entry("door/escaped")],
    "a relative link": [link("door", f"{UP}var/lib/build"), entry("door/escaped")],
}


@pytest.mark.parametrize("way", ESCAPES)
@pytest.mark.parametrize("carrier", ["layer", "context", "ADD"])
def test_an_archive_cannot_write_outside_its_root(builder, carrier, way):
    archive = tar(*ESCAPES[way])
    if carrier == "layer":
        report = builder.build(upload=Image(archive).as_docker_archive())
    elif carrier == "context":
        report = builder.build("FROM scratch\nCOPY . /\n", archive)
    else:
        report = builder.build("FROM scratch\nADD a.tar /\n", tar(entry("a.tar", archive)))
    assert "scratch" in builder.names() and "escaped" not in builder.names()
    if "error" in report:
        assert "escaped" in report["error"] or "door" in report["error"]
    else:
        assert "var/lib/build/escaped" in builder.files()


def test_a_layer_cannot_take_in_a_file_of_the_builders(builder):
    layer = tar(link("taken", f"{UP}etc/passwd", tarfile.LNKTYPE))
    assert "no such file" in builder.build(upload=Image(layer).as_docker_archive())["error"]


def test_a_layer_that_expands_past_the_builders_disk_is_stopped(builders):
    image = Image(tar(entry("large", b"\1" * (96 << 20))))
    image.layers = [gzip.compress(image.layers[0], 1)]
    error = builders(size="64M").build(upload=image.as_docker_archive())["error"]
    assert error.startswith("the build has filled its disk: give a larger --disk")


@pytest.mark.parametrize(
    ("archive", "words"),
    [
        (b"no archive" * 1000, "could not read the image's archive"),
        (tar(busybox()), "neither an OCI archive nor from `docker save`"),
        (Image(tar(entry("a")), architecture="s390x").as_oci_archive(), "linux/s390x"),
        (Image(tar(entry("a", b"one"))).as_oci_archive().replace(b"one", b"two"), "igest"),
    ],
    ids=["no archive", "no image", "another architecture", "damaged"],
)
def test_a_bad_image_is_explained(builder, archive, words):
    assert words in builder.build(upload=archive)["error"]


def test_an_archive_may_be_compressed(builder):
    archive = Image(tar(entry("a", b"1"))).as_docker_archive()
    assert builder.build(upload=gzip.compress(archive)).get("error") is None
    assert builder.files()["a"].content == b"1"
