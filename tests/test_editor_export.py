"""The credits and the output path of Export for posting."""

import pytest
from PIL import ExifTags, Image

from editor_link import Box, Frame, Message
from markpaint.editors.credits import collect_metadata, has_credits
from markpaint.editors.posting import save_file
from markpaint_client import InputError

GIMP_XML = """<metadata><tag name="Exif.Image.Artist">Imported</tag><tag name="Xmp.dc.creator">Zoë &amp; co</tag>
<tag name="Xmp.dc.rights">lang="x-default" CC BY</tag></metadata>"""
KRITA_XML = """<document-info xmlns="http://www.calligra.org/DTD/document-info">
<about><initial-creator>Unknown</initial-creator><license>CC BY</license></about>
<author><full-name>zoe</full-name><creator-first-name>Zoë</creator-first-name>
<creator-last-name>&amp; co</creator-last-name></author></document-info>"""


@pytest.mark.parametrize(
    ("metadata_xml", "source_name", "expected"),
    [
        (GIMP_XML, "photo.jpg", ["Zoë & co", "CC BY"]),
        (KRITA_XML, "photo.jpg", ["Photographer", "CC BY"]),
        (KRITA_XML, "missing.kra", ["Zoë & co", "CC BY"]),
        ("", "photo.jpg", ["Photographer", ""]),
        ("<metadata/>", "missing.xcf", ["", ""]),
    ],
)
def test_credits_come_from_the_source_file_and_the_editor(tmp_path, metadata_xml, source_name, expected):
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "Photographer"
    Image.new("RGB", (16, 16)).save(tmp_path / "photo.jpg", exif=exif)
    metadata = collect_metadata(metadata_xml, str(tmp_path / source_name))
    assert [metadata.exif.get(tag, b"").decode() for tag in (ExifTags.Base.Artist, ExifTags.Base.Copyright)] == expected
    assert has_credits(metadata) == any(expected)


@pytest.mark.parametrize(
    ("name", "overwrite", "is_own_file", "is_replaced"),
    [
        ("a.png", True, False, True),
        ("a.png", False, False, False),
        ("a", True, False, False),
        ("a.png", True, True, False),
    ],
)
def test_a_file_is_replaced_only_with_consent_and_never_the_documents_own(
    tmp_path, name, overwrite, is_own_file, is_replaced
):
    existing = tmp_path / "a.png"
    existing.write_bytes(b"old")
    body = {"path": str(tmp_path / name), "overwrite": overwrite, "document_path": str(existing) * is_own_file}
    request = Message("save", body, {"file": Frame(b"new", Box(0, 0, 3, 1), "Y")})
    if is_replaced:
        save_file(request, None)
    else:
        with pytest.raises(InputError, match=r"already exists|never overwritten"):
            save_file(request, None)
    assert existing.read_bytes() == (b"new" if is_replaced else b"old")
