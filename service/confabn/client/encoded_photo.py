"""A photo as the fields of a gRPC request."""

from typing import NamedTuple

from confabn import proto_conversion
from confabn.assessment import Outcome
from confabn.client.inputs import NamedInput
from confabn.errors import GradingError
from confabn.v1 import grading_pb2 as pb


class EncodedPhoto(NamedTuple):
    """If `error` is set, `fields` is empty."""

    id: str
    fields: proto_conversion.PhotoFields
    byte_count: int = 0
    error: GradingError | None = None

    def build_outcome(self, response: pb.Outcome | GradingError) -> Outcome:
        if isinstance(response, GradingError):
            return Outcome(self.id, error=response)
        return Outcome.from_result(self.id, proto_conversion.parse_result(response))


def encode_photo(named_input: NamedInput) -> EncodedPhoto:
    photo_id, photo = named_input
    if isinstance(photo, GradingError):
        return EncodedPhoto(photo_id, {}, error=photo)
    # The id isn't sent: responses are ordered, and a path may reveal a photo's location.
    return EncodedPhoto(photo_id, proto_conversion.serialize_photo(photo), photo.byte_count)
