"""Signatures of the file formats, and of the embedded content, that markpaint recognises but does not process."""

import re

RAW_EXTENSIONS = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mef", ".mos", ".mrw", ".nef"),
    *(".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"),
)
RAW_FILE_REASON = "it is a camera raw file; export it from your raw developer as JPEG or TIFF"
_UNSUPPORTED_FORMAT_REASONS = {
    # Canon CR3, CR2 and CRW; Fujifilm; Olympus; Panasonic; Sigma; Minolta.
    rb"....ftypcrx |II\*\0....CR|II....HEAPCCDR|FUJIFILMCCD-RAW|IIR[OS]|MMOR|IIU\0|FOVb|\0MRM": RAW_FILE_REASON,
    rb"8BPS": "it is a Photoshop document; export it as PNG or TIFF",
    rb"gimp xcf": "it is a GIMP document; export it as PNG or TIFF, or use the GIMP plug-in",
    rb"PK.{36}application/x-krita": "it is a Krita document; export it as PNG or TIFF, or use the Krita plug-in",
    rb"\xff\x0a|....JXL ": "it is a JPEG XL file; export it as JPEG, PNG or TIFF",
    rb"%PDF": "it is a PDF document; export the page as PNG or TIFF",
}
_DROPPED_CONTENT_SIGNATURES = {
    "HDR gain map": (
        *(b"ns.adobe.com/hdr-gain-map", b"urn:iso:std:iso:ts:21496"),
        *(b"ns.apple.com/HDRGainMap", b"aux:hdrgainmap", b"\0\0tmap"),
    ),
    "motion photo video": (b"Camera:MotionPhoto", b"Camera:MicroVideo", b"MotionPhoto_Data"),
    "Content Credentials (C2PA) manifest": (b"c2pa.signature",),
}


def get_unsupported_format_reason(data: bytes) -> str | None:
    """What the file is and what to do with it, if its leading bytes are those of a known unsupported format."""
    reasons = (reason for pattern, reason in _UNSUPPORTED_FORMAT_REASONS.items() if re.match(pattern, data, re.DOTALL))
    return next(reasons, None)


def describe_dropped_content(data: bytes) -> list[str]:
    """One note for each kind of embedded content that no output carries: it describes or shows the original pixels."""
    return [
        f"The input's {name} is not carried over."
        for name, signatures in _DROPPED_CONTENT_SIGNATURES.items()
        if any(signature in data for signature in signatures)
    ]
