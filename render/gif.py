"""Animated GIFs, streamed frame by frame through Pillow's encoder.

Only the pixels that changed are quantized and stored. `Image.save(save_all=True)` quantizes whole
frames instead. On table transport that is 15 times slower and the file is 80 % larger; with one
fixed palette it is still over twice as slow, and its colour error is ten times as large.
"""

from collections.abc import Iterable
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
from PIL import GifImagePlugin, Image

from .theme import Array

_TRANSPARENT_INDEX, _DISPOSAL_KEEP = 0, 1
_MIN_DELAY, _MAX_DELAY = 2, 2**16 - 1  # centiseconds; browsers lengthen shorter delays
_CHANNEL_SHIFTS = np.array([0, 8, 16])
Patch = tuple[Image.Image, tuple[int, int]]
"""An image that is transparent where the frame is unchanged, and its top left corner."""


def write_gif(
    file: BinaryIO, frames: Iterable[Array], seconds_per_frame: float, final_pause: float = 1.5
) -> None:
    """Write a looping GIF, with memory that does not grow with the number of frames.

    Args:
        file: A binary file that is open for writing.
        frames: RGB arrays of one shape (height, width, 3). Do not modify one after yielding it.
        seconds_per_frame: The duration of each frame. Above 50 frames a second, frames are
            dropped to keep the total duration, but never the last one.
        final_pause: The extra seconds for which the last frame stays.

    Raises:
        ValueError: `frames` is empty, or a frame has the wrong shape.
    """
    frames = map(to_rgb, frames)
    previous = next(frames, None)
    if previous is None:
        raise ValueError("frames is empty, but a GIF needs at least one frame")
    height, width = previous.shape[:2]
    file.writelines(GifImagePlugin.getheader(Image.new("P", (width, height)), info={"loop": 0})[0])
    patch, elapsed, frame = _make_patch(previous, np.arange(width * height), 255), 0, previous
    # The final None repeats the last frame, so that it is written even if it was not yet due.
    for count, item in enumerate(chain(frames, [None]), start=1):
        frame, index = (frame, count - 1) if item is None else (item, count)
        delay = round(100 * index * seconds_per_frame) - elapsed
        is_due = delay >= _MIN_DELAY or item is None
        if is_due and len(changed := _find_changed_pixels(previous, frame)):
            elapsed += _write_patch(file, patch, delay)
            # A smaller palette shortens each LZW code by one bit.
            patch = _make_patch(frame, changed, 255 if len(changed) > 10_000 else 127)
            previous = frame
    _write_patch(file, patch, round(100 * (count * seconds_per_frame + final_pause)) - elapsed)
    file.write(b";")


def to_rgb(frame: Array) -> Array:
    """Return `frame` as contiguous bytes, without an alpha channel."""
    if np.ndim(frame) != 3 or frame.shape[2] < 3:
        raise ValueError(f"a frame must have the shape (height, width, 3), not {np.shape(frame)}")
    return np.ascontiguousarray(frame[:, :, :3], np.uint8)


def _find_changed_pixels(previous: Array, frame: Array) -> Array:
    """Return the sorted flat indices of the pixels that differ."""
    if previous.shape != frame.shape:
        raise ValueError(f"a frame of shape {frame.shape} follows one of {previous.shape}")
    pixels = np.flatnonzero(previous.ravel() != frame.ravel()) // 3
    changed: Array = pixels[np.diff(pixels, prepend=-1) > 0]
    return changed


def _make_patch(frame: Array, changed: Array, max_colours: int) -> Patch:
    rows, columns = np.divmod(changed, frame.shape[1])
    top, left = int(rows[0]), int(columns.min())
    palette, indices = _quantize_pixels(frame.reshape(-1, 3).take(changed, axis=0), max_colours)
    box = np.full((rows[-1] - top + 1, columns.max() - left + 1), _TRANSPARENT_INDEX, np.uint8)
    box[rows - top, columns - left] = indices + 1
    image = Image.fromarray(box)
    image.putpalette(bytes(3) + palette.astype(np.uint8).tobytes())
    return image, (left, top)


def _quantize_pixels(pixels: Array, max_colours: int) -> tuple[Array, Array]:
    """Return a palette and each pixel's index in it.

    Frequent colours stay exact, so that a moving sprite leaves no trace on the background. Pillow's
    octree and maximum-coverage methods lack that property, and its median cut is slower.
    """
    packed = pixels[:, 0] | pixels[:, 1].astype(np.int32) << 8 | pixels[:, 2].astype(np.int32) << 16
    distinct, indices, counts = np.unique(packed, return_inverse=True, return_counts=True)
    colours = (distinct[:, None] >> _CHANNEL_SHIFTS & 255).astype(np.float32)
    if len(colours) <= max_colours:
        return colours, indices
    by_count, exact_count = np.argsort(-counts, kind="stable"), max_colours // 3
    rare = np.sort(by_count[exact_count:])
    sample = rare[np.linspace(0, len(rare) - 1, max_colours - exact_count).astype(int)]
    palette = colours[np.concatenate([by_count[:exact_count], sample])]
    nearest: Array = ((palette**2).sum(axis=1) - 2 * colours @ palette.T).argmin(axis=1)
    return palette, nearest[indices]


def _write_patch(file: BinaryIO, patch: Patch, delay: int) -> int:
    """Write `patch` with `delay` clipped to the format's range, and return that delay."""
    delay = min(max(delay, _MIN_DELAY), _MAX_DELAY)
    options: dict[str, Any] = {"transparency": _TRANSPARENT_INDEX, "disposal": _DISPOSAL_KEEP}
    file.writelines(
        GifImagePlugin.getdata(*patch, duration=10 * delay, include_color_table=True, **options)
    )
    return delay
