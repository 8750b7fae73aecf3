"""Sounds and pictures as responses. Neither carries a name, a date or a tag."""

import io
import re

import numpy as np
from fastapi import Request, Response
from scipy.io import wavfile

from solomix.web.pages import spectrogram_jpeg


def audio_response(request: Request, audio: np.ndarray, rate_hz: int) -> Response:
    """Mono samples as a 32-bit float WAV. It answers a request for a range, so a browser can seek."""
    file = io.BytesIO()
    wavfile.write(file, rate_hz, audio.astype(np.float32, copy=False))
    content, headers = file.getvalue(), {"Accept-Ranges": "bytes"}
    size = len(content)
    # A server may ignore a range, and this one ignores all but the kind that players send.
    asked = re.fullmatch(r"bytes=(\d{1,18})-(\d{0,18})", request.headers.get("range", ""))
    if not asked:
        return Response(content, 200, headers, "audio/wav")
    first, last = int(asked[1]), min(int(asked[2] or size), size - 1)
    if first > last:
        return Response(None, 416, {"Content-Range": f"bytes */{size}"})
    headers["Content-Range"] = f"bytes {first}-{last}/{size}"
    return Response(content[first : last + 1], 206, headers, "audio/wav")


def spectrogram_response(audio: np.ndarray) -> Response:
    """The mel spectrogram of 16 kHz audio, scaled to its own loudest moment."""
    return Response(spectrogram_jpeg(audio), media_type="image/jpeg")
