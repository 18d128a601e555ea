"""Decodes a video file with PyAV, to upright frames in sRGB."""

import stat
from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorTrc, VideoReformatter

from confabn.errors import GradingError, Reason
from confabn.photo import Region
from confabn.video.sources.camera import encode_pixels
from confabn.video.sources.frame import FrameError, Gray, SourceFrame, format_time
from confabn.video.sources.hdr import convert_hdr_to_srgb
from confabn.video.sources.truncation import is_mp4, is_truncated

MAX_FRAME_PIXELS = 8192 * 8192

# FFmpeg detects the format from the content, and a playlist would make it open other files or URLs.
_CONTAINER_OPTIONS = {"format_whitelist": "mov,matroska", "protocol_whitelist": "none"}
_DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS)}
_HDR_TRANSFERS = (ColorTrc.ARIB_STD_B67, ColorTrc.SMPTE2084)
_UNSUPPORTED_MATRICES = {8, *range(10, 256)}
"""YCgCo, ICtCp and the other matrices that FFmpeg can't convert to RGB."""
_DEFAULT_FRAME_RATE = 30
_MAX_OVERHEAD_BYTES = 4096
"""Between two consecutive packets of a Matroska file."""


def read_video(
    photo_id: str, region: Region | None, mm_per_pixel: float | None
) -> Generator[SourceFrame | FrameError, None, None]:
    """Yields the frames of the file `photo_id`. Every failure is yielded as a `FrameError`."""
    reader = _VideoReader(photo_id)
    try:
        if not stat.S_ISREG((path := Path(photo_id)).stat().st_mode):
            raise OSError("it is not a regular file")  # A video needs seeking, and a pipe blocks.
        with path.open("rb") as file:
            for frame in reader.read_frames(file):
                yield frame._replace(region=region, mm_per_pixel=mm_per_pixel)
    except GradingError as error:
        final_error = error.copy_without_traceback()
    except (OSError, ValueError, av.FFmpegError) as error:
        cause = getattr(error, "strerror", None) or error
        final_error = GradingError(
            Reason.PHOTO_UNREADABLE, f"The file can't be read: {cause}. Check its path."
        )
    else:
        return
    yield FrameError(reader.last_index, reader.last_time, photo_id, final_error)


class _VideoReader:
    def __init__(self, photo_id: str) -> None:
        self._photo_id = photo_id
        self.last_index, self.last_time = 0, 0.0
        self._frame_count = self._decoded_count = 0
        self._damaged_span: tuple[float, float] | None = None
        self._is_truncated = False

    def read_frames(self, file: BinaryIO) -> Iterator[SourceFrame]:
        """Raises `GradingError` after the last frame if any part of the video is missing."""
        self._is_truncated = is_truncated(file)
        with _open_container(file) as container:
            stream = _select_stream(container)
            frame_seconds = 1 / float(stream.guessed_rate or _DEFAULT_FRAME_RATE)
            gray_reformatter, start_time = VideoReformatter(), None
            for frame in self._decode_frames(container, stream):
                self.last_index = self._frame_count
                self._frame_count += 1
                self._decoded_count += 1
                time = self.last_index * frame_seconds if frame.time is None else frame.time
                start_time = time if start_time is None else start_time
                self.last_time = max(self.last_time, round(time - start_time, 6))
                if frame.colorspace in _UNSUPPORTED_MATRICES:
                    raise GradingError(
                        Reason.PHOTO_UNREADABLE,
                        f"The video's color matrix ({frame.colorspace} in ITU-T H.273) is not "
                        "supported. Convert it to BT.709.",
                    )
                if frame.is_corrupt or frame.decode_error_flags:
                    self._record_damage()
                yield SourceFrame(
                    self.last_index,
                    self.last_time,
                    self._photo_id,
                    np.rot90(_get_luma(frame, gray_reformatter), _count_quarter_turns(frame)),
                    partial(_encode_jpeg, frame),
                )
            self._check_completeness((container.duration or 0) / av.time_base)

    def _decode_frames(
        self, container: InputContainer, stream: av.VideoStream
    ) -> Iterator[av.VideoFrame]:
        for packet in self._read_packets(container, stream):
            try:
                yield from stream.decode(packet)
            except av.FFmpegError:
                self._frame_count += 1
                self._record_damage()

    def _read_packets(
        self, container: InputContainer, stream: av.VideoStream
    ) -> Iterator["av.Packet[Any] | None"]:
        """Ends with None, which flushes the decoder."""
        is_matroska, expected_offset = "matroska" in container.format.name, None
        try:
            for packet in container.demux():
                if is_matroska and packet.pos is not None:
                    # The demuxer skips a damaged part without an error.
                    if expected_offset and packet.pos > expected_offset + _MAX_OVERHEAD_BYTES:
                        self._record_damage()
                    expected_offset = max(expected_offset or 0, packet.pos) + packet.size
                if packet.is_corrupt:  # The file ends inside it.
                    self._is_truncated = True
                elif packet.size and packet.stream_index == stream.index:
                    yield packet
        except av.FFmpegError:
            self._is_truncated = True
        yield None

    def _record_damage(self) -> None:
        start = self._damaged_span[0] if self._damaged_span else self.last_time
        self._damaged_span = (start, self.last_time)

    def _check_completeness(self, duration: float) -> None:
        problems = []
        if not self._decoded_count:
            problems.append("The video has no frame that can be decoded.")
        elif self._damaged_span:
            start, end = map(format_time, self._damaged_span)
            problems.append(
                f"Frames are damaged or missing, first near {start} and last near {end}."
            )
        if self._is_truncated:
            declared = f" of {format_time(duration)}" if duration > self.last_time + 0.5 else ""
            problems.append(
                f"The file is cut short: it ends at {format_time(self.last_time)}{declared}, "
                f"after {self._decoded_count:,} frames."
            )
        if problems:
            raise GradingError(
                Reason.PHOTO_TRUNCATED if self._is_truncated else Reason.PHOTO_UNREADABLE,
                " ".join([*problems, "Copy it from the camera again."]),
            )


def _open_container(file: BinaryIO) -> InputContainer:
    byte_count = file.seek(0, 2)
    if not byte_count:
        raise GradingError(Reason.PHOTO_EMPTY, "The video has 0 bytes. Copy it again.")
    file.seek(0)
    try:
        return av.open(file, "r", options=_DECODER_OPTIONS, container_options=_CONTAINER_OPTIONS)
    except av.FFmpegError as error:
        if is_mp4(file):
            raise GradingError(
                Reason.PHOTO_TRUNCATED,
                f"The file is cut short: it ends after {byte_count:,} bytes without a complete "
                "index (moov box), so no frame can be decoded. Copy it from the camera again. If "
                "the recording was interrupted, repair it with the camera or with untrunc.",
            ) from error
        if is_truncated(file):
            message = f"The file is cut short: it ends after {byte_count:,} bytes. Copy it again."
            raise GradingError(Reason.PHOTO_TRUNCATED, message) from error
        raise GradingError(
            Reason.PHOTO_UNREADABLE,
            "The file is not a valid MP4, MOV or MKV video. Convert it to one of those.",
        ) from error


def _select_stream(container: InputContainer) -> av.VideoStream:
    """Returns the largest video stream. Cameras add previews and cover images."""
    streams = [
        stream
        for stream in container.streams.video
        if stream.cctx and av.stream.Disposition.attached_pic not in stream.disposition
    ]
    if not streams:
        raise GradingError(
            Reason.PHOTO_UNREADABLE,
            "The file has no video stream in a supported codec. Convert it to H.264 or HEVC.",
        )
    stream = max(streams, key=lambda stream: stream.cctx.width * stream.cctx.height)
    stream.cctx.thread_type = "AUTO"
    stream.cctx.options = dict(_DECODER_OPTIONS)
    return stream


def _get_luma(frame: av.VideoFrame, reformatter: VideoReformatter) -> Gray:
    """An 8-bit frame's luma plane is used without a copy."""
    if frame.format.name not in ("yuv420p", "yuvj420p"):
        frame = reformatter.reformat(frame, format="gray", threads=1)
    plane = frame.planes[0]
    return np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[:, : frame.width]


def _count_quarter_turns(frame: av.VideoFrame) -> int:
    """Counterclockwise."""
    return round(frame.rotation / 90) % 4


def _encode_jpeg(frame: av.VideoFrame) -> bytes:
    """The frame's own matrix and range apply. HDR, which phones record, is mapped to sRGB."""
    if frame.color_trc in _HDR_TRANSFERS:
        hdr_pixels = np.asarray(frame.to_ndarray(format="rgb48le"), np.uint16)
        pixels = convert_hdr_to_srgb(hdr_pixels, is_hlg=frame.color_trc == ColorTrc.ARIB_STD_B67)
    else:
        pixels = np.asarray(frame.to_ndarray(format="rgb24"), np.uint8)
    return encode_pixels(np.rot90(pixels, _count_quarter_turns(frame)), "rgb")
