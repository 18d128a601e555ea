import pytest
from pydantic import BaseModel, ValidationError, model_validator

from confabn.validation import format_validation_error


class Config(BaseModel, extra="forbid"):
    port: int
    sizes: tuple[int, ...] = ()

    @model_validator(mode="after")
    def check_port(self):
        if self.port == 0:
            raise ValueError("port must not be 0")
        return self


def format_error(fields, **options):
    with pytest.raises(ValidationError) as raised:
        Config.model_validate(fields)
    return format_validation_error(raised.value, **options)


def test_each_error_has_field_and_value():
    message = format_error({"port": "x", "sizes": [1, 2.5]}, format_field="--{}".format)
    assert message.startswith("--port is 'x': Input should be a valid integer")
    assert ". --sizes.1 is 2.5: " in message


def test_missing_field_and_model_error_have_no_value():
    assert format_error({}) == "port: Field required."
    assert format_error({"port": 0}) == "port must not be 0."


def test_input_can_be_omitted():
    assert "secret" not in format_error({"port": "secret"}, include_input=False)


def test_message_length_is_bounded():
    fields = {f"{index}{'k' * 10_000}": "v" * 10_000 for index in range(100)}
    assert len(format_error(fields)) < 2000
