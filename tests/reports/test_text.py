import ml_dtypes
import numpy as np
import pytest

from opconform.reports import text


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_a_value_as_shown_reads_back_as_the_same_number(dtype):
    numbers = np.frombuffer(np.random.default_rng(0).bytes(4000), dtype)
    with np.errstate(invalid="ignore"):
        numbers = numbers[np.isfinite(numbers)]
    for number in [*numbers, ml_dtypes.finfo(dtype).max, ml_dtypes.finfo(dtype).smallest_subnormal]:
        assert dtype(float(text.value(float(number), np.dtype(dtype).name))) == number


@pytest.mark.parametrize(
    ("number", "shown"),
    [
        (float(np.float32(0.1)), "0.1"),
        (-0.0, "-0.0"),
        (2.0**24, "16777216.0"),
        (123456792.0, "123456792.0"),
        (1e12, "1e+12"),
        (1e60, "1e+60"),
        (1e-60, "1e-60"),
        ("nan", "nan"),
    ],
)
def test_a_value_is_shown_in_its_fewest_digits(number, shown):
    assert text.value(number, "float32") == shown


def test_plain_text_keeps_its_lines_and_spells_out_every_control():
    assert text.plain("é ±\r\n\x1b[2J\x00\r\u202e\ud800") == "é ±\n\\x1b[2J\\x00\\r\\u202e\\ud800"


@pytest.mark.parametrize("filling", ["x", "\n", "\x00", "\t"])
def test_a_megabyte_keeps_its_start_and_end_and_says_what_was_cut(filling):
    shown = text.plain("start" + filling * 10**6 + "end")
    assert shown.startswith("start")
    assert shown.endswith("end")
    assert " cut]" in shown
    assert len(shown) < 10_000
    assert shown.count("\n") < 24
