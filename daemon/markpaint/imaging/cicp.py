"""ICC profiles for the ITU-T H.273 code points (CICP) with which PNG, HEIC and AVIF describe their colours."""

from typing import NamedTuple

import numpy as np

from markpaint.imaging.colour import SRGB_CHROMATICITIES, build_curve_profile
from markpaint_client.errors import InputError
from markpaint_client.pictures import Pixels

_D65 = SRGB_CHROMATICITIES[:2]
_P3_PRIMARIES = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
_CHROMATICITIES = {
    **dict.fromkeys((1, 2), SRGB_CHROMATICITIES),
    4: (0.31, 0.316, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*_D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),
    **dict.fromkeys((6, 7), (*_D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07)),
    9: (*_D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *_P3_PRIMARIES),
    12: (*_D65, *_P3_PRIMARIES),
}
"""CIE x and y of white, red, green and blue, by code. 2 means unspecified."""
_SRGB_TRANSFERS = (1, 2, 6, 13, 14, 15)
"""sRGB, unspecified, and the SDR video curves, which browsers display as sRGB."""
_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}
_PQ, _HLG = 16, 18
_REFERENCE_WHITE_NITS = 203
_HLG_PEAK_NITS, _HLG_SYSTEM_GAMMA = 1000, 1.2
_TONE_CURVE_KNEE = 0.5
"""HDR values below this fraction of reference white are kept; those above are compressed into the rest of [0, 1]."""
_CURVE_POINT_COUNT = 1024


class Cicp(NamedTuple):
    primaries: int
    transfer: int
    is_full_range: bool = True

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (_PQ, _HLG)


def _decode_hdr_nits(signal: Pixels, transfer: int) -> Pixels:
    """The EOTFs of ITU-R BT.2100, per channel, for a signal on [0, 1]."""
    if transfer == _PQ:
        power = signal ** (32 / 2523)
        nits = 10_000 * (np.maximum(power - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * power)) ** (8192 / 1305)
    else:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = _HLG_PEAK_NITS * scene**_HLG_SYSTEM_GAMMA
    return np.asarray(nits)


def _linearise(signal: Pixels, cicp: Cicp) -> Pixels:
    """Linear light on [0, 1]. HDR is tone-mapped, as an ICC curve cannot exceed white."""
    if cicp.transfer in _SRGB_TRANSFERS:
        return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    if not cicp.is_hdr:
        return signal ** _GAMMAS[cicp.transfer]
    relative, headroom = _decode_hdr_nits(signal, cicp.transfer) / _REFERENCE_WHITE_NITS, 1 - _TONE_CURVE_KNEE
    excess = np.maximum(relative - _TONE_CURVE_KNEE, 0)
    return np.where(excess > 0, _TONE_CURVE_KNEE + headroom * excess / (headroom + excess), relative)


def build_cicp_profile(cicp: Cicp, *, grey: bool) -> bytes | None:
    """The equivalent ICC profile, or None for sRGB."""
    if cicp.primaries not in _CHROMATICITIES or cicp.transfer not in (*_SRGB_TRANSFERS, *_GAMMAS, _PQ, _HLG):
        raise InputError(
            f"its CICP colour space (primaries {cicp.primaries}, transfer {cicp.transfer}) is not supported; "
            "export it as sRGB"
        )
    chromaticities = _CHROMATICITIES[cicp.primaries]
    if chromaticities == SRGB_CHROMATICITIES and cicp.transfer in _SRGB_TRANSFERS and cicp.is_full_range:
        return None
    signal = np.linspace(0, 1, _CURVE_POINT_COUNT)
    signal = signal if cicp.is_full_range else ((255 * signal - 16) / 219).clip(0, 1)
    return build_curve_profile(_linearise(signal, cicp), None if grey else chromaticities)
